description: Two alerts, of which one is listed
params: {most: 1}
secrets: {alerts-token: s3cret}
request:
  headers: {Authorization: Bearer s3cret}
  body: |
    {"alerts": [
      {"status": "firing", "labels": {"alertname": "DiskFull"}, "annotations": {"summary": "db-1 has < 2% free"}},
      {"status": "resolved", "labels": {"alertname": "SlowReplies"}}
    ]}
expected:
  sent:
    chat: ['{"text":"[FIRING] DiskFull: db-1 has &lt; 2% free\nand 1 more"}']
