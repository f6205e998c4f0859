name: italy-covid
timezone: Europe/Rome
start: 2020-02-24
end: 2021-01-31
sources:
  regions:
    path: ${ITALY_COVID_DATA}/regions/dpc-covid19-ita-regioni-{date:%Y%m%d}.csv
    columns:
      data: timestamp
      codice_regione: text  # has leading zeros
      denominazione_regione: text
      nuovi_positivi: int
      terapia_intensiva: int
      dimessi_guariti: int
      deceduti: int
      totale_casi: int
      tamponi: bigint
      tamponi_test_antigenico_rapido: {type: bigint, optional: true}  # delivered from 2021-01-15
      note: text
models:
  daily_totals: {kind: partitioned}
  new_cases_7d: {kind: partitioned, lookback: 6, date_column: day}
  monthly_summary: {kind: partitioned, every: month}
