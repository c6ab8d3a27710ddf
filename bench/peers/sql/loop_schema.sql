CREATE INDEX ON mails (id) WHERE state = 'queued';
