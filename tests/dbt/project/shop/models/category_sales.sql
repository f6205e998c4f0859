select
    order_date,
    {% for category in helpers.column_values(ref('categories'), 'category') %}
    sum(amount) filter (lower(category) = '{{ category }}') as {{ category }},
    {% endfor %}
from {{ ref('order_lines') }}
group by order_date
