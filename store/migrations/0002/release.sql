ALTER TABLE schema_version ADD release text, ADD checksum text;
