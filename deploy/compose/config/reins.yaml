# Both nodes read this. The variables come from .env, beside compose.yaml.
public_url: http://127.0.0.1:18789
database: "${REINS_DATABASE}"
secret_key: "${REINS_SECRET_KEY}"
auth: {token: "${REINS_TOKEN}"}
agents:
  main: {workspace: /workspaces/main}
