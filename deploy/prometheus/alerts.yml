# The rules work under any job name. docs/deployment.md says what to do about each alert.
groups:
  - name: cyp-serving
    rules:
      # A failed scrape ends cyp_ready at once. The second line watches the job `cyp`, if there is one, apart from others.
      - alert: CypDown
        expr: >
          absent(cyp_ready)
          or max(up{job="cyp"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No replica answers scrapes.}
      - alert: CypNotReady
        expr: cyp_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: A replica has no model.}
      - alert: CypErrors
        expr: >
          sum by (job) (rate(cyp_requests_total{status=~"5.."}[5m]))
          / sum by (job) (rate(cyp_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Over 1% of requests fail or are shed.}
      - alert: CypSlow
        expr: >
          histogram_quantile(0.99, sum by (job, le) (rate(cyp_request_duration_seconds_bucket{arm!="shadow"}[5m])))
          > 0.025
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The p99 is over 25 ms.}

  - name: cyp-model
    rules:
      - alert: CypModelStale
        expr: max by (job) (cyp_model_age_seconds{role="active"}) > 2 * 86400
        for: 15m
        labels: {severity: warning}
        annotations: {summary: The model was published over two days ago.}
      - alert: CypDataStale
        expr: max by (job) (cyp_model_data_age_seconds{role="active"}) > 4 * 86400
        for: 15m
        labels: {severity: warning}
        annotations: {summary: The model's log ended over four days ago.}
      - alert: CypReloadFailed
        expr: sum by (job, role) (increase(cyp_reload_failures_total[30m])) > 0
        labels: {severity: warning}
        annotations: {summary: A model could not be loaded.}
      # A bad model is rejected only once, so this is what keeps firing until it is replaced.
      - alert: CypModelOutOfSync
        expr: cyp_model_in_sync{role="active"} == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: A replica does not serve the store's active model.}
      - alert: CypStoreDown
        expr: min by (job) (cyp_store_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: The store does not answer.}
      - alert: CypFeatureMissing
        expr: avg by (job, feature) (cyp_feature_missing_excess) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations: {summary: A feature is missing 20 points more often than in training.}
      # The model chooses other ads than the old ranker did, so some drift is normal.
      - alert: CypFeatureDrift
        expr: >
          avg by (job, feature) (cyp_feature_drift) > 0.4
          unless avg by (job, feature) (cyp_feature_missing_excess) > 0.2
        for: 30m
        labels: {severity: warning}
        annotations: {summary: A feature's values are unlike those in training.}
      # With no history yet, the usual share counts as 0.
      - alert: CypUnknownAdsJump
        expr: >
          sum by (job) (rate(cyp_unknown_ads_total{arm="active"}[10m]))
          / sum by (job) (rate(cyp_ads_scored_total{arm="active"}[10m]))
          > 0.05 + (
            sum by (job) (rate(cyp_unknown_ads_total{arm="active"}[1d] offset 1h))
            / (sum by (job) (rate(cyp_ads_scored_total{arm="active"}[1d] offset 1h)) > 0)
            or 0 * sum by (job) (cyp_ready)
          )
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The share of unknown ads is 5 points above the last day's.}

  # These series exist once `cyp learn` has run. Every replica reports the same values, hence the max.
  - name: cyp-live
    rules:
      - alert: CypFeedbackRefused
        expr: >
          sum by (job) (rate(cyp_feedback_requests_total{status!="202"}[5m]))
          / sum by (job) (rate(cyp_feedback_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Over 1% of feedback is refused.}
      - alert: CypLearnerBehind
        expr: min by (job) (cyp_live_lag_seconds) > 120
        for: 5m
        labels: {severity: warning}
        annotations: {summary: The learner is stopped or over two minutes behind.}
      - alert: CypLiveFallback
        expr: max by (job, reason) (cyp_live_fallback) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: The base model is served without what was learned live.}
      - alert: CypClicksOffPrediction
        expr: >
          abs(ln(
            max by (job, arm) (increase(cyp_live_compared_clicks_total[1h]))
            / (max by (job, arm) (increase(cyp_live_predicted_clicks_total[1h])) > 200)
          )) > scalar(ln(vector(1.25)))
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Clicks are 25% above or 20% below those predicted.}
      - alert: CypUnmatchedClicks
        expr: >
          max by (job) (delta(cyp_live_unmatched_clicks[1h]))
          > 20 + 0.05 * sum by (job) (max by (job, arm) (increase(cyp_live_clicks_total[1h])))
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Over 5% of clicks find no impression.}
      - alert: CypFeedbackWindowShort
        expr: max by (job) (cyp_live_window_seconds) < 86400 and max by (job) (cyp_live_stream_ratio) > 0.6
        for: 15m
        labels: {severity: warning}
        annotations: {summary: The stream has room for less than a day of feedback.}
