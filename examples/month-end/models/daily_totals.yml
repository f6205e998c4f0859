unit_tests:
  - name: a_payment_with_no_rate_is_counted_and_not_converted
    model: daily_totals
    overrides:
      vars: {date: 2026-03-29}
    given:
      - input: ref('payments')
        format: csv
        rows: |
          currency,amount
          EUR,100.00
          CHF,50.00
      - input: ref('rates')
        rows:
          - {currency: EUR, dollars: 1.0825}
    expect:
      rows:
        - {day: 2026-03-29, payments: 2, converted: 1, dollars: 108.25}
