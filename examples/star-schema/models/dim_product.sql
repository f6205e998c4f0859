select product_id as product_key, name, category, list_price
from stg_products
