"""A dbt project, compiled by the user's dbt and turned into ordinary tables. No other package knows of dbt."""
