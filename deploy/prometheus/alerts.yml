# Alert rules for tminus. Give each deployment a job of its own, whose name starts with "tminus".
# Gauges of the schedule are the same on all replicas, so the rules take their maximum.
groups:
  - name: tminus
    rules:
      - alert: TminusDown
        expr: up{job=~"tminus.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: Unless another replica is up, clients cannot send, and held messages wait.
      # With service discovery, a target that has gone is not down. It is no longer listed.
      - alert: TminusVanished
        expr: count by (job) (last_over_time(up{job=~"tminus.*"}[1d])) unless count by (job) (up{job=~"tminus.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.job }} has no replica any more"
          description: Clients cannot send, and held messages wait. If it was removed on purpose, this ends in a day.
      - alert: TminusNotScraped
        expr: absent(up{job=~"tminus.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No tminus is being scraped, so no other rule can fire
          description: Check that it runs, and that its job's name starts with tminus.
      - alert: TminusStoreNearlyFull
        expr: max by (job) (tminus_store_full_ratio) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The store is {{ $value | humanizePercentage }} full"
          description: When it is full, delayed sends are refused. Free some disk, or raise Redis's maxmemory.
      - alert: TminusStoreFailing
        expr: tminus_store_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store"
          description: Delayed sends are refused. /readyz gives the cause.
      - alert: TminusShardWithoutLeader
        expr: sum by (job) (tminus_shards_led) < max by (job) (tminus_shards)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Part of the schedule is not being released
          description: Check that every replica is scraped, and can reach Redis.
      - alert: TminusReleasesOverdue
        expr: max by (job) (tminus_oldest_overdue_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Releases are {{ $value | humanizeDuration }} behind"
          description: "A broker is down, busy or refusing. tminus pending list --due-before now shows what waits."
      - alert: TminusBrokerDown
        expr: tminus_broker_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot release to broker {{ $labels.broker }}"
          description: Its plain sends fail, and its delayed messages wait or are rerouted. If it was retired, restart tminus.
      - alert: TminusHeldForMissingBroker
        expr: max by (job, broker) (tminus_broker_held_messages) > 0 and max by (job, broker) (tminus_broker_up) == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} messages are held for broker {{ $labels.broker }}, which no replica can reach"
          description: If it is gone for good, give them to another broker with tminus pending move.
      - alert: TminusBrokerWithoutPort
        expr: tminus_brokers_without_port > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A broker is left out of routes
          description: Widen --broker-ports, or check the store.
      - alert: TminusNameServerDown
        expr: tminus_name_server_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach name server {{ $labels.addr }}"
          description: With none up, routes come from memory, and new topics cannot be used.
      - alert: TminusMessagesParked
        expr: max by (job) (tminus_parked_messages) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages are parked"
          description: The broker refused them. The console has its remark. Mend the cause, and retry them.
      - alert: TminusReleasesUnconfirmed
        expr: max by (job) (tminus_unconfirmed_messages) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A broker has not flushed or replicated {{ $value }} releases"
          description: Check its slave and its disk. tminus pending list --state unconfirmed shows the messages.
      - alert: TminusUnconfirmedGivenUp
        expr: sum by (job) (increase(tminus_unconfirmed_total{outcome="given_up"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Copies of unconfirmed releases are being given up
          description: Only the master has those messages now. Mend its slave, or raise --keep-unconfirmed and its byte limit.
      - alert: TminusReleasesLate
        expr: histogram_quantile(0.99, sum by (job, le) (rate(tminus_lateness_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One release in a hundred is {{ $value | humanizeDuration }} late or more"
          description: Check the load on the brokers, and on the disk of the store.
      - alert: TminusSendsRefused
        expr: sum by (job, reason) (increase(tminus_refused_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Delayed sends are being refused: {{ $labels.reason }}"
          description: The console and the log name the topic, the producer group and the way out.
      - alert: TminusSuspiciousTimes
        expr: sum by (job) (increase(tminus_suspicious_times_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A producer gives its delivery times in seconds, or as durations
          description: Those messages are delivered at once. The log names the topic and the producer group.
      - alert: TminusPastTimes
        expr: increase(tminus_past_times_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Delivery times are in the past
          description: Those messages are delivered at once. Check the producer's time zone.
      - alert: TminusBypassed
        expr: increase(tminus_bypassed_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A producer bypasses tminus, so its messages arrive early
          description: The log has the producer's address.
      - alert: TminusLostOneWaySends
        expr: increase(tminus_oneway_sends_lost_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: One-way sends were lost
          description: The log says why.
      - alert: TminusRefusesConnections
        expr: increase(tminus_connections_refused_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Clients are turned away
          description: The log says why.
      - alert: TminusPanicked
        expr: increase(tminus_panics_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A connection was closed after a panic
          description: Report the stack that is in the log.
      - alert: TminusTopicLeftPaused
        expr: max by (job) (tminus_paused_topics) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A topic has been paused for an hour
          description: Nothing is released there. tminus pending topics shows which.
      - alert: TminusSheddingLoad
        expr: rate(tminus_requests_unserved_total{reason="shed"}[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is turning requests away for lack of room"
          description: A client or a broker is slow to read, or --max-total-bytes is too low.
      - alert: TminusClockStepped
        expr: increase(tminus_clock_steps_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "The clock of {{ $labels.instance }} stepped"
          description: Due times follow the wall clock. Have NTP slew it.
