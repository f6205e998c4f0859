{# Like their namesakes in dbt_utils, these give wrong SQL and no error on an empty database. #}
{% macro star(relation, except=[]) %}
  {%- set columns = adapter.get_columns_in_relation(relation) if execute else [] -%}
  {{ columns | map(attribute='name') | reject('in', except) | join(', ') or '*' }}
{% endmacro %}

{% macro column_values(relation, column) %}
  {% if not execute or not load_relation(relation) %}{{ return([]) }}{% endif %}
  {{ return(run_query('select distinct ' ~ column ~ ' from ' ~ relation ~ ' order by 1').columns[0].values()) }}
{% endmacro %}

{% test at_least(model, column_name, least) %}
  select * from {{ model }} where {{ column_name }} < {{ least }}
{% endtest %}
