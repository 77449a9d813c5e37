"""The one YAML document that tunes the service, in a file or in the ConfigMap."""
