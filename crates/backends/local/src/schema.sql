-- Version 1 of the state folder's database. A later version is a further script, never an edit of this one.

-- `declaration` is the JSON that was deployed. Times are milliseconds since 1970.
CREATE TABLE functions (
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    declaration TEXT NOT NULL,
    created INTEGER NOT NULL,
    PRIMARY KEY (namespace, name)
) STRICT;

CREATE TABLE secrets (
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (namespace, name)
) STRICT;

CREATE TABLE namespaces (
    name TEXT PRIMARY KEY,
    json TEXT NOT NULL
) STRICT;

-- `function` is `NAME.NAMESPACE`. A dead letter has a `reason`, and its `due` is when it died.
CREATE TABLE calls (
    id BLOB NOT NULL UNIQUE,
    function TEXT NOT NULL,
    due INTEGER NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0,
    reason TEXT,
    request BLOB NOT NULL
) STRICT;
CREATE INDEX pending ON calls (function, due) WHERE reason IS NULL;
CREATE INDEX dead ON calls (function, due) WHERE reason IS NOT NULL;
