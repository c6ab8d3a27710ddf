SELECT CAST(sendonce.cancel(%(name)s, %(tenant)s) AS text)
