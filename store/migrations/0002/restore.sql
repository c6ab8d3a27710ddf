ALTER TABLE notifications ADD born_in integer;
