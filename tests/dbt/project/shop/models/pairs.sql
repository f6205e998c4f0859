select {{ helpers.star(ref('customer_totals'), except=['items']) }}, items // 2 as pairs
from {{ ref('customer_totals') }}
