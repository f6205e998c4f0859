name: balances
start: 2025-01-01
sources:
  feed:
    path: feed/{date}.csv
    columns: {account: int, amount: "decimal(12,2)"}
models:
  balances: {kind: partitioned, columns: {account: int, balance: "decimal(18,2)"}}
