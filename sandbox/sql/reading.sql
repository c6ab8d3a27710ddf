-- For reading millions of rows to their end.
SET LOCAL statement_timeout = 0;
SET LOCAL idle_in_transaction_session_timeout = 0;
SET LOCAL cursor_tuple_fraction = 1;
SET LOCAL work_mem = '512MB';
SET LOCAL jit = off;
