SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA archive;
CREATE FUNCTION archive._partita_bakery() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    BEGIN UPDATE "archive"."_partita_bakery" SET shape = '' WHERE name = TG_TABLE_NAME; RETURN NULL;
    EXCEPTION WHEN undefined_table THEN RETURN NULL; END
$$;
CREATE FUNCTION public._partita_bakery() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    BEGIN UPDATE "public"."_partita_bakery" SET shape = '' WHERE name = TG_TABLE_NAME; RETURN NULL;
    EXCEPTION WHEN undefined_table THEN RETURN NULL; END
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE archive._partita_bakery (
    name text NOT NULL,
    mode text NOT NULL,
    digest text NOT NULL,
    columns text[] NOT NULL,
    shape text NOT NULL,
    view_digest text NOT NULL,
    view_mark text NOT NULL,
    loaded jsonb NOT NULL,
    published jsonb NOT NULL
);
CREATE TABLE archive.daily_sales (
    day date,
    revenue numeric(38,2),
    _partition date,
    _version text,
    _run_id text
);
CREATE VIEW archive.daily_sales_latest AS
 SELECT history.day,
    history.revenue,
    history._partition,
    history._version,
    history._run_id
   FROM ((archive._partita_bakery ledger
     CROSS JOIN LATERAL jsonb_to_recordset(ledger.published) build(day date, version text, run_id text))
     JOIN archive.daily_sales history ON ((((history._version = build.version) AND (history._run_id = build.run_id)) AND (history._partition = build.day))))
  WHERE (ledger.name = 'daily_sales'::text);
CREATE TABLE public._partita_bakery (
    name text NOT NULL,
    mode text NOT NULL,
    digest text NOT NULL,
    columns text[] NOT NULL,
    shape text NOT NULL,
    view_digest text NOT NULL,
    view_mark text NOT NULL,
    loaded jsonb NOT NULL,
    published jsonb NOT NULL
);
CREATE TABLE public.customer_history (
    customer integer,
    city text,
    tastes jsonb,
    sk text,
    nk_hash text,
    attr_hash text,
    valid_from date,
    valid_to date,
    is_current boolean,
    _version text,
    _run_id text
);
CREATE TABLE public.daily_sales (
    day date,
    revenue numeric(38,2),
    _partition date,
    _version text,
    _run_id text
);
CREATE TABLE public.stock (
    product text,
    units integer,
    revision integer,
    _version text,
    _run_id text
);
CREATE TABLE public.total_sales (
    revenue numeric(38,2),
    _version text,
    _run_id text
);
INSERT INTO archive._partita_bakery VALUES ('daily_sales', 'append', 'a2c004fba45d9863e069c2fc52b4facd', '{day,revenue,_partition,_version,_run_id}', '[16710, {''_partita_bakery'': ''853''}, [(1, ''date''), (2, ''numeric(38,2)''), (3, ''date''), (4, ''text''), (5, ''text'')]]', '48903948a5883787c89aa53205f6fbc7', '853', '{"2025-06-01 v1 22f092ab-3b03-5d7a-90a1-c2058d3fc978": "ec20ba84e6895e960c6ca2aae37db370", "2025-06-02 v1 b8305105-26f0-55f7-a206-38478a0e4593": "4ec9c54b539cb609d372168c5efade51", "2025-06-02 v2 c8656367-62b0-5f1d-988f-64aca6a5086f": "ad75f17b933e1e8ce87e511097937707", "2025-06-03 v1 9917e782-af1e-5b17-abab-6e9808b9d190": "b0f8da95410790bf118df9b4feed14c6", "2025-06-03 v2 c8656367-62b0-5f1d-988f-64aca6a5086f": "2d87d77af77c7050c5f653ac5afaba4b", "2025-06-04 v1 6edc122b-3e7b-5aee-ace9-fb87f8f2f77c": "f1e50772dc3bf4cdae47701837eed2f2"}', '[{"day": "2025-06-01", "run_id": "22f092ab-3b03-5d7a-90a1-c2058d3fc978", "version": "v1"}, {"day": "2025-06-02", "run_id": "c8656367-62b0-5f1d-988f-64aca6a5086f", "version": "v2"}, {"day": "2025-06-03", "run_id": "c8656367-62b0-5f1d-988f-64aca6a5086f", "version": "v2"}, {"day": "2025-06-04", "run_id": "6edc122b-3e7b-5aee-ace9-fb87f8f2f77c", "version": "v1"}]');
INSERT INTO archive.daily_sales VALUES ('2025-06-01', 41.00, '2025-06-01', 'v1', '22f092ab-3b03-5d7a-90a1-c2058d3fc978');
INSERT INTO archive.daily_sales VALUES ('2025-06-02', 26.50, '2025-06-02', 'v1', 'b8305105-26f0-55f7-a206-38478a0e4593');
INSERT INTO archive.daily_sales VALUES ('2025-06-03', 236.00, '2025-06-03', 'v1', '9917e782-af1e-5b17-abab-6e9808b9d190');
INSERT INTO archive.daily_sales VALUES ('2025-06-04', 39.00, '2025-06-04', 'v1', '6edc122b-3e7b-5aee-ace9-fb87f8f2f77c');
INSERT INTO archive.daily_sales VALUES ('2025-06-02', 2.50, '2025-06-02', 'v2', 'c8656367-62b0-5f1d-988f-64aca6a5086f');
INSERT INTO archive.daily_sales VALUES ('2025-06-03', 200.00, '2025-06-03', 'v2', 'c8656367-62b0-5f1d-988f-64aca6a5086f');
INSERT INTO public._partita_bakery VALUES ('daily_sales', 'overwrite', '55c4a2c32d88e2a7c354fe4322696ee3', '{day,revenue,_partition,_version,_run_id}', '[16688, {''_partita_bakery'': ''852''}, [(1, ''date''), (2, ''numeric(38,2)''), (3, ''date''), (4, ''text''), (5, ''text'')]]', 'e3b0c44298fc1c149afbf4c8996fb924', '', '{"2025-06-01": "ec20ba84e6895e960c6ca2aae37db370", "2025-06-02": "ad75f17b933e1e8ce87e511097937707", "2025-06-03": "2d87d77af77c7050c5f653ac5afaba4b", "2025-06-04": "f1e50772dc3bf4cdae47701837eed2f2"}', '[]');
INSERT INTO public._partita_bakery VALUES ('total_sales', 'overwrite', '6faa673bdfd25e70b148368a628634db', '{revenue,_version,_run_id}', '[16695, {''_partita_bakery'': ''852''}, [(1, ''numeric(38,2)''), (2, ''text''), (3, ''text'')]]', 'e3b0c44298fc1c149afbf4c8996fb924', '', '{"None": "44e9fd9ea6908f54298df4c6811e2e70"}', '[]');
INSERT INTO public._partita_bakery VALUES ('customer_history', 'overwrite', '0e67e4299bb935196778fecebf6e58b5', '{customer,city,tastes,sk,nk_hash,attr_hash,valid_from,valid_to,is_current,_version,_run_id}', '[16676, {''_partita_bakery'': ''852''}, [(1, ''integer''), (2, ''text''), (3, ''jsonb''), (4, ''text''), (5, ''text''), (6, ''text''), (7, ''date''), (8, ''date''), (9, ''boolean''), (10, ''text''), (11, ''text'')]]', 'e3b0c44298fc1c149afbf4c8996fb924', '', '{"None": "865ea4f8599fe57e2d864722a242430c"}', '[]');
INSERT INTO public._partita_bakery VALUES ('stock', 'overwrite', '6a711b38e976485a2072f2bf5681fe54', '{product,units,revision,_version,_run_id}', '[16682, {''_partita_bakery'': ''852''}, [(1, ''text''), (2, ''integer''), (3, ''integer''), (4, ''text''), (5, ''text'')]]', 'e3b0c44298fc1c149afbf4c8996fb924', '', '{"None": "f909f15ec5573f5a36c880bd6642a533"}', '[]');
INSERT INTO public.customer_history VALUES (1, 'Rome', '{"flour": ["rye"], "sweet": false}', '11830ba8d99b3efb0ba302cbc0d34e03', 'd0bd571dc19c083d82f023c9666c5574', '331fab8a3edb8b29a203a7dde92f38bd', '2025-06-01', '9999-12-31', true, 'v1', '6edc122b-3e7b-5aee-ace9-fb87f8f2f77c');
INSERT INTO public.customer_history VALUES (2, 'Turin', NULL, '9cb2f33dbd4851b15c86cb51ba8feaed', 'def474a313bffa002eae8941b2e12620', '7d4b8882e4b0eccdc9f51ae7a2d2423e', '2025-06-01', '2025-06-03', false, 'v1', '6edc122b-3e7b-5aee-ace9-fb87f8f2f77c');
INSERT INTO public.customer_history VALUES (2, 'Milan', NULL, '208cbdd56c9b7587de3f8d7971443bf2', 'def474a313bffa002eae8941b2e12620', '552c88c448f1f699cb42ce572cc1e2f8', '2025-06-03', '2025-06-04', false, 'v1', '6edc122b-3e7b-5aee-ace9-fb87f8f2f77c');
INSERT INTO public.customer_history VALUES (3, 'Bari', '{"sweet": true}', '85ad9223bb1d7b8260cdb3ee540c935d', '5f649e24afcd658ccf64513a5ce71950', '12eeb13b3e580e2fe137fc84a093bd3e', '2025-06-04', '9999-12-31', true, 'v1', '6edc122b-3e7b-5aee-ace9-fb87f8f2f77c');
INSERT INTO public.daily_sales VALUES ('2025-06-01', 41.00, '2025-06-01', 'v1', '22f092ab-3b03-5d7a-90a1-c2058d3fc978');
INSERT INTO public.daily_sales VALUES ('2025-06-04', 39.00, '2025-06-04', 'v1', '6edc122b-3e7b-5aee-ace9-fb87f8f2f77c');
INSERT INTO public.daily_sales VALUES ('2025-06-02', 2.50, '2025-06-02', 'v2', 'c8656367-62b0-5f1d-988f-64aca6a5086f');
INSERT INTO public.daily_sales VALUES ('2025-06-03', 200.00, '2025-06-03', 'v2', 'c8656367-62b0-5f1d-988f-64aca6a5086f');
INSERT INTO public.stock VALUES ('bread', 4, 4, 'v1', '6edc122b-3e7b-5aee-ace9-fb87f8f2f77c');
INSERT INTO public.stock VALUES ('cake', 9, 5, 'v1', '6edc122b-3e7b-5aee-ace9-fb87f8f2f77c');
INSERT INTO public.total_sales VALUES (282.50, 'v1', 'c8656367-62b0-5f1d-988f-64aca6a5086f');
ALTER TABLE ONLY archive._partita_bakery
    ADD CONSTRAINT _partita_bakery_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public._partita_bakery
    ADD CONSTRAINT _partita_bakery_pkey PRIMARY KEY (name);
CREATE INDEX daily_sales__partition_idx ON archive.daily_sales USING btree (_partition);
CREATE INDEX daily_sales__partition_idx ON public.daily_sales USING btree (_partition);
CREATE TRIGGER _partita_bakery BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON archive.daily_sales FOR EACH STATEMENT EXECUTE FUNCTION archive._partita_bakery();
ALTER TABLE archive.daily_sales ENABLE ALWAYS TRIGGER _partita_bakery;
CREATE TRIGGER _partita_bakery BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.customer_history FOR EACH STATEMENT EXECUTE FUNCTION public._partita_bakery();
ALTER TABLE public.customer_history ENABLE ALWAYS TRIGGER _partita_bakery;
CREATE TRIGGER _partita_bakery BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.daily_sales FOR EACH STATEMENT EXECUTE FUNCTION public._partita_bakery();
ALTER TABLE public.daily_sales ENABLE ALWAYS TRIGGER _partita_bakery;
CREATE TRIGGER _partita_bakery BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.stock FOR EACH STATEMENT EXECUTE FUNCTION public._partita_bakery();
ALTER TABLE public.stock ENABLE ALWAYS TRIGGER _partita_bakery;
CREATE TRIGGER _partita_bakery BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.total_sales FOR EACH STATEMENT EXECUTE FUNCTION public._partita_bakery();
ALTER TABLE public.total_sales ENABLE ALWAYS TRIGGER _partita_bakery;
