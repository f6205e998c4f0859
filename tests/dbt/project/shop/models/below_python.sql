select largest.pairs // 3 as sixes, items // 3 as threes
from {{ ref('largest_order') }} as largest, {{ ref('below_pivot') }}
