//! Local folders, OSS, OSS-HDFS and S3 behind one interface.
