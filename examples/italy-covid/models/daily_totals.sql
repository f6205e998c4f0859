select
    $date as day,
    sum(nuovi_positivi) as nuovi_positivi,
    sum(terapia_intensiva) as terapia_intensiva,
    sum(dimessi_guariti) as dimessi_guariti,
    sum(deceduti) as deceduti,
    sum(totale_casi) as totale_casi,
    sum(tamponi) as tamponi
from regions
group by all
