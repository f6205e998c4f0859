MODEL (name shop.products, kind FULL);

select product_id::integer, category::text from read_csv(@data || '/products.csv')
