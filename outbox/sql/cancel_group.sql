SELECT CAST(sendonce.cancel_group(%(name)s, %(tenant)s) AS text)
