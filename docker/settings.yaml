# The default settings of the Compose cluster's jobs. A job's own -D, --config and SET override them.
execution.checkpointing.dir: /checkpoints
fs.oss.endpoint: http://oss.internal:8900
fs.oss.region: cn-hangzhou
fs.oss.accessKeyId: id
fs.oss.accessKeySecret: secret
