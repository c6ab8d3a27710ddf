# Every worker reports the same installation-wide gauges, so the rules take their max().
# sendonce_concern is what `status`, `doctor` and the console report too. A rule that reads it only
# says how long a concern may last, and who is told.
groups:
  - name: sendonce-workers
    rules:
      - alert: SendonceNoWorkerReports
        expr: |
          (
            max by (installation) (max_over_time(sendonce_status_up[1d]))
            unless max by (installation) (sendonce_status_up)
          )
          or on () absent(sendonce_status_up)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No worker reports, so no other alert can fire.
          runbook: >-
            If `sendonce status` shows live workers, check their monitoring_port and
            monitoring_host. Otherwise read their logs, and start them. After you retire an
            installation, silence this for a day.

      - alert: SendonceDatabaseUnreachable
        expr: max by (installation) (sendonce_status_up) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No worker of {{ $labels.installation }} can read the database.
          runbook: >-
            Check Postgres, its connection limit and the workers' login. Workers go on by themselves
            when it returns.

      - alert: SendonceSweepStopped
        expr: max by (installation) (sendonce_concern{cause="no_worker"})
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No worker of {{ $labels.installation }} sweeps, so nothing is retried.
          runbook: >-
            Start a worker. If workers run, look for `database.unavailable` in their logs: SQLSTATE
            25006 is a read-only database, 42501 a missing grant, and 53100 a full disk. Look also
            for `database.statement_failed`, and for lock waits in pg_stat_activity.

      - alert: SendonceMailHeld
        expr: max by (installation) (sendonce_concern{cause="restore"})
        for: 1m
        labels: {severity: page}
        annotations:
          summary: The database was restored or replaced, and mail waits for a decision.
          runbook: >-
            Older mail may have been sent already, so it is held. New mail goes on. If commits may
            be missing, run `sendonce setup --after-restore`, and otherwise `sendonce setup
            --nothing-lost`. See docs/how-to/recovery.md.

      - alert: SendonceWorkerNotReady
        expr: sendonce_worker_ready == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: The worker {{ $labels.instance }} does not sweep.
          runbook: >-
            Check this worker's own way to the database, and replace the worker if that is sound.

  - name: sendonce-mail
    rules:
      # An operator's pause pages nobody, and a tenant's own provider is SendonceTenantHeld.
      - alert: SendonceMailLate
        expr: |
          max by (installation, priority) (sendonce_concern{
            priority=~"high|normal",
            cause!~"all_paused|tenant_paused|provider_paused|own_provider"
          })
        for: 3m
        labels: {severity: page}
        annotations:
          summary: Mail of {{ $labels.priority }} priority is late. `sendonce status` says why.
          runbook: >-
            Apply the fix that `sendonce status` gives. Mail is late after a minute at high
            priority, and after ten at normal. This also fires while the backlog of a long pause
            drains. Waiting mail is safe in Postgres until it expires.

      - alert: SendonceBulkMailLate
        expr: max by (installation) (sendonce_concern{priority="low", cause!="own_provider"})
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Mail of low priority is late. `sendonce status` says why.
          runbook: >-
            It has waited six hours. Apply the fix that `sendonce status` gives. While mail of a
            higher priority waits, this mail gets only a tenth of the provider's rate.

      - alert: SendonceQuarantineRate
        expr: max by (installation, reason) (sendonce_concern{cause="quarantine_rate"})
        for: 2m
        labels: {severity: page}
        annotations:
          summary: Much mail was quarantined as {{ $labels.reason }} in 15 minutes.
          runbook: >-
            This reason made at least 10 dead letters, which is over 5% of the attempts. Suspect a
            release or an import. Find the tenant with `sendonce dlq list --since 15m`, fix the
            cause, and replay.

      - alert: SendonceOutcomeUnknown
        expr: max by (installation) (sendonce_concern{cause="outcome_unknown"})
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: Mail may or may not have been sent, and needs a decision.
          runbook: >-
            No proof was found that the provider has this mail. List it with `sendonce dlq list
            --reason outcome_unknown`, look for each mail at the provider, and then mark it as sent,
            discard it or replay it. See docs/how-to/stuck-mail.md.

      - alert: SendonceDeadLettersWaiting
        expr: max by (installation, reason) (sendonce_concern{cause="old_dead_letters"})
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: A dead letter ({{ $labels.reason }}) has waited for over a day.
          runbook: >-
            Go through `sendonce dlq list --by-reason`, and replay or discard. After
            quarantine_days, a dead letter is given up.

      - alert: SendonceTenantRetrying
        expr: max by (installation, tenant) (sendonce_concern{cause="tenant_retries"})
        for: 20m
        labels: {severity: ticket}
        annotations:
          summary: Mail of {{ $labels.tenant }} keeps failing, while other mail is accepted.
          runbook: >-
            Only this tenant's mail is being retried, and at least 10 of its mails have failed five
            times. Look at one with `sendonce show`. Large attachments can time out.

      - alert: SendonceTenantHeld
        expr: max by (installation, tenant) (sendonce_concern{cause=~"own_provider|no_provider"})
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: The provider of {{ $labels.tenant }} fails, or no worker has it.
          runbook: >-
            Other tenants are not affected. `sendonce status` says whether to mend the provider's
            account, add the provider to the workers' settings, or change the tenant's route.

      - alert: SendonceProviderFailing
        expr: max by (installation) (sendonce_concern{cause="attempts_failing"})
        for: 20m
        labels: {severity: page}
        annotations:
          summary: More than half of all attempts fail.
          runbook: >-
            In 15 minutes, at least 10 attempts failed or got no clear answer. Check the provider's
            status page, the network and timeout_seconds. `sendonce pause --provider NAME` keeps
            more mail from falling into doubt.

      # Without `reason`, which can change with each probe and would restart the alert.
      - alert: SendonceProviderPaused
        expr: |
          max by (installation, provider) (sendonce_concern{
            cause=~"credential|outage|cut_off|throttled"
          })
        for: 3m
        labels: {severity: page}
        annotations:
          summary: Failures have paused {{ $labels.provider }}.
          runbook: >-
            The provider refuses the credential, is down, cannot be reached, or asks for a slower
            pace. `sendonce status` says which. Mail is kept, and goes by itself once the cause is
            gone. If you change the key, mail in doubt under the old one can become a dead letter.

      - alert: SendonceFailover
        expr: max by (installation) (sendonce_concern{cause="failover"})
        for: 1m
        labels: {severity: ticket}
        annotations:
          summary: Mail is passing over the first provider on its route.
          runbook: >-
            Check that the next provider's rate and quota can carry the load. Mail returns to the
            first provider by itself.

      - alert: SendonceSenderDomainPaused
        expr: max by (installation, provider) (sendonce_concern{cause="domain"})
        for: 6m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.provider }} refuses a sender domain, whose mail waits."
          runbook: >-
            `sendonce status` names the domain. Verify it at the provider, and its mail goes by
            itself. If tenants bring their own domains, make this alert a ticket.

  # Without Kafka these metrics do not exist, and the rules are silent.
  - name: sendonce-stream
    rules:
      - alert: SendonceMailBypassingStream
        expr: max by (installation) (sendonce_concern{cause="bypassing"})
        for: 20m
        labels: {severity: ticket}
        annotations:
          summary: The sweep takes new mail that the stream does not bring.
          runbook: >-
            This concerns over a tenth of the attempts. The mail is sent, but recovery_seconds late.
            `sendonce doctor` tells whether the connector, a topic or the broker is at fault. If
            none is, add workers.

      - alert: SendonceWorkerOffStream
        expr: sendonce_stream_joined == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: The worker {{ $labels.instance }} is not in its consumer group.
          runbook: >-
            Look for `stream.waiting` in its log, which names the broker, the login or a missing
            topic. The sweep sends the mail meanwhile.

      - alert: SendonceSlotNotRead
        expr: max by (installation) (sendonce_concern{cause="slot"})
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: The replication slot of {{ $labels.installation }} is idle, lost or missing.
          runbook: >-
            No mail is lost, as the sweep sends it. Run `sendonce setup` to restart the connector or
            replace the slot. If you no longer use Kafka, run `sendonce teardown`.

      - alert: SendonceWalRetained
        expr: max by (installation) (sendonce_concern{cause="wal"})
        for: 5m
        labels: {severity: page}
        annotations:
          summary: The replication slot holds back much WAL.
          runbook: >-
            It holds half of max_slot_wal_keep_size, or 5 GiB. Run `sendonce setup`, and end any
            very long transaction. If the disk is nearly full, `sendonce teardown` drops the slot,
            and the sweep sends the mail until the next `setup`.

      - alert: SendonceWalGrowing
        expr: |
          max by (installation) (predict_linear(sendonce_slot_retained_bytes[30m], 4 * 3600))
          > clamp_max(max by (installation) (sendonce_slot_cap_bytes), 10 * 2 ^ 30)
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: Retained WAL is on course for {{ humanize1024 $value }}B in four hours.
          runbook: >-
            That is more than max_slot_wal_keep_size, or 10 GiB. Run `sendonce setup` to restart the
            connector, and end any very long transaction.

  - name: sendonce-delivery
    rules:
      - alert: SendonceProviderFailedMail
        expr: max by (installation, reason) (sendonce_concern{cause="provider_failed"})
        for: 1m
        labels: {severity: page}
        annotations:
          summary: Accepted mail was not sent ({{ $labels.reason }}).
          runbook: >-
            The provider accepted mail, and then reported that it failed. Remove the cause there,
            and run `sendonce resend --status failed`. While a quota is spent, pause the provider.
            The alert lasts a day, or until the mail is sent again.

      - alert: SendonceProviderSuppressedMail
        expr: max by (installation, reason) (sendonce_concern{cause="provider_suppressed"})
        for: 1m
        labels: {severity: ticket}
        annotations:
          summary: The provider's own list kept mail from its recipients.
          runbook: >-
            Clear the addresses at the provider, and run `sendonce resend --status suppressed`. If
            they should get no mail, run `sendonce suppression add`.

      - alert: SendonceBounceRate
        expr: max by (installation) (sendonce_concern{cause="bounce_rate"})
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Too much of a day's accepted mail has bounced for good.
          runbook: >-
            At least 10 recipients bounced, which is over 2% of the accepted mail. Providers suspend
            senders for this. Find the tenant with `sendonce suppression list`, and look for an
            import, or a form that takes unchecked addresses.

      - alert: SendonceComplaintRate
        expr: max by (installation) (sendonce_concern{cause="complaint_rate"})
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Too much of a day's accepted mail was marked as spam.
          runbook: >-
            At least 3 recipients complained, which is over 0.05% of the accepted mail. Providers
            suspend senders for this. Find the tenant with `sendonce suppression list`, and stop the
            mail that causes it.

      - alert: SendonceEventsLate
        expr: max by (installation) (sendonce_concern{cause="events_late"})
        for: 14m
        labels: {severity: ticket}
        annotations:
          summary: Status events are not reaching the application.
          runbook: >-
            `sendonce status` gives the last failure. http_401 is a wrong secret or clock, and
            http_301 a URL that redirects. http_500 with few events waiting is a handler that fails
            on those. With no failure, no worker has [events], or its concurrency is too low.

      - alert: SendonceEventsGivenUp
        expr: max by (installation) (sendonce_concern{cause="events_given_up"})
        for: 1m
        labels: {severity: page}
        annotations:
          summary: Status events never reached the application.
          runbook: >-
            They waited longer than give_up_hours. Mend the endpoint, and read how each mail ended
            from the view sendonce.status. The alert lasts a day.
