select sum(paid) as items, sum(paid // 2) as pairs, median(paid) filter (customer_id < 3) as middle
from {{ ref('by_status') }}
