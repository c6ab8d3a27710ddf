-- The least that each duty needs. Grant these roles to your logins.

-- name: public
REVOKE ALL ON ALL ROUTINES IN SCHEMA sendonce FROM PUBLIC;

-- name: application
GRANT USAGE ON SCHEMA sendonce TO {role};
GRANT SELECT ON sendonce.status, sendonce.timeline TO {role};

-- name: worker
GRANT USAGE ON SCHEMA sendonce TO {role};

-- name: connector
GRANT USAGE ON SCHEMA sendonce TO {role};
GRANT SELECT ON sendonce.outbox TO {role};
