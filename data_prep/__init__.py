"""Raw files to TFRecords: audio to log-mel patches, and ZuCo to one vector a word."""
