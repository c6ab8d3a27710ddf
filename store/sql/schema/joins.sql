-- Conditions that reach rows by their index.

-- `key = value`, in a form that leaves the planner one way to join: look each value up. On a table
-- that is small at the time, it would otherwise cache a plan that walks the whole index.
CREATE FUNCTION by_key(key anyelement, value anyelement) RETURNS boolean
LANGUAGE sql IMMUTABLE
AS 'SELECT key = ANY (ARRAY[value])';

-- The indexes of queues and turns hold a tenant's hash, which is quicker to search than a name.
CREATE FUNCTION same_turn(tenant text, level priority, of_tenant text, of_level priority)
RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN hashtext(tenant) = hashtext(of_tenant) AND tenant = of_tenant AND level = of_level;
