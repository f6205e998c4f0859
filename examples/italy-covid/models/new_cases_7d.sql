-- With lookback: 6, `regions` holds seven days, and only the rows of the last are kept.
select
    _partition as day,
    codice_regione,
    denominazione_regione,
    avg(nuovi_positivi) over (
        partition by codice_regione
        order by _partition range between interval 6 days preceding and current row
    ) as average
from regions
