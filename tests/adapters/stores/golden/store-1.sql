-- A SQLite store in format 1, with a finished task in it. Later versions must go on reading it.
PRAGMA application_id = 1296257107;
PRAGMA user_version = 1;
CREATE TABLE items (namespace TEXT NOT NULL, key TEXT NOT NULL, expires REAL NOT NULL, value BLOB NOT NULL, PRIMARY KEY (namespace, key));
CREATE INDEX items_by_expiry ON items (expires);
CREATE TABLE bus (id INTEGER PRIMARY KEY AUTOINCREMENT, namespace TEXT NOT NULL, expires REAL NOT NULL, data BLOB NOT NULL);
INSERT INTO items VALUES ('fleet', 'task/anyone/golden', 9e9, CAST(
    '{"format":1,"id":"golden","created":1790000000,"updated":1790000001,"ttl":7000000000,"status":"completed",'
    || '"message":null,"progress":null,"questions":{},"result":{"content":[{"type":"text","text":"kept"}]},'
    || '"error":null,"worker":"gone"}' AS BLOB));
INSERT INTO items VALUES ('fleet', 'expired', 1, x'00');
INSERT INTO bus VALUES (7, 'fleet', 1, x'00');
