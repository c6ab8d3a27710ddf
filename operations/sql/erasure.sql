-- name: erase_mail
SELECT cancelled, emptied FROM sendonce.erase_mail(%(ids)s, %(dry_run)s, %(actor)s, %(note)s);

-- name: record
SELECT sendonce.record_erasure(%(hashes)s, %(tenant)s, %(mails)s, %(actor)s, %(note)s);

-- name: objects
SELECT path, shared FROM sendonce.objects_of(%(ids)s);

-- name: may_delete
SELECT sendonce.may_delete_object(%(path)s) AS allowed;
