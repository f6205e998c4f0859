select store_id as store_key, name, region
from stg_stores
