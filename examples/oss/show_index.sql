-- Shows what file_index.sql wrote: how many rows came from each object.
CREATE TABLE file_index (`name` STRING, `path` STRING)
WITH ('connector'='filesystem', 'path'='oss://curated/index/', 'format'='parquet');

SELECT `path`, COUNT(*) AS `rows` FROM file_index GROUP BY `path`;
