"""Order and customer marts, written as a dbt user would, over dbt Labs' sample shop."""

from tests.support.project import failed

FILES = {
    "pipeline.yaml": """
        name: jaffle
        start: 2018-01-01
        end: 2018-04-09
        vars:
          methods: [bank_transfer, coupon, credit_card, gift_card]
        sources:
          raw_customers:
            path: ${JAFFLE}/raw_customers.csv
            columns: {id: int, first_name: text}
          raw_orders:
            path: ${JAFFLE}/raw_orders.csv
            date_column: order_date
            missing: skip
            columns: {id: int, user_id: int, order_date: date, status: text}
          raw_payments:
            path: ${JAFFLE}/raw_payments.csv
            columns: {order_id: int, payment_method: text, amount: int}
        models:
          orders: {kind: partitioned}
    """,
    "macros/money.sql": "{% macro dollars(cents) %}({{ cents }} * 0.01)::decimal(12, 2){% endmacro %}",
    "models/staging/payments.sql": """
        select order_id, payment_method as method, {{ dollars('amount') }} as paid
        from {{ source('raw', 'payments') }};
    """,
    "models/marts/orders.sql": """
        select
            o.id as order_id, o.user_id as customer_id, o.order_date,
            {% for method in var('methods') %}
            sum(p.paid) filter (p.method = '{{ method }}') as {{ method }},
            {% endfor %}
            sum(p.paid) as paid
        from {{ source('raw', 'orders') }} o left join {{ ref('payments') }} p on p.order_id = o.id
        group by all
    """,
    "models/marts/customers.sql": """
        select c.id as customer_id, count(o.order_id) as orders, sum(o.paid) as spent
        from {{ source('raw', 'customers') }} c left join {{ ref('orders') }} o on o.customer_id = c.id
        group by all
    """,
}


def test_the_marts_give_the_shops_known_totals(project, real_data, monkeypatch):
    monkeypatch.setenv("JAFFLE", str(real_data / "jaffle-shop"))
    for name, text in FILES.items():
        project.write(name, text)

    assert failed(project.run()) == {}

    by_method = "select sum(bank_transfer), sum(coupon), sum(credit_card), sum(gift_card) from orders"
    assert project.query("select count(*), count(distinct _partition), sum(paid) from orders") == [(99, 69, 1672)]
    assert project.query(by_method) == [(411, 185, 871, 205)]
    assert project.query("select count(*), count_if(orders > 0), sum(spent) from customers") == [(100, 62, 1672)]
