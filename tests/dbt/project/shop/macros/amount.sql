{% macro amount() %}quantity * unit_price * {{ var('factor') }}{% endmacro %}
{% macro paid() %}status = 'paid'{% endmacro %}
