import pytest

from reconciler.engine.secrets import is_credential_name

CREDENTIALS = """
    AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID AWS_SESSION_TOKEN PGPASSWORD MYSQL_PWD SSHPASS
    VAULT_TOKEN VAULT_SECRET_ID GH_PAT ARM_CLIENT_SECRET GOOGLE_CREDENTIALS DD_APP_KEY APIKEY
    TF_TOKEN_registry_example_name TF_VAR_db_password KUBE_CLIENT_KEY_DATA SECRET_KEY_BASE
    SLACK_WEBHOOK_URL client_secret private_key password access_key token clientSecret
"""
OTHERS = """
    AWS_REGION AWS_PROFILE PWD OLDPWD PATH HOME SSH_AUTH_SOCK GIT_ASKPASS TOKENIZERS_PARALLELISM
    AWS_WEB_IDENTITY_TOKEN_FILE SSH_PUBLIC_KEY KMS_KEY_ID SECRET_NAME MAX_TOKENS BYPASS_CACHE
    KEYCLOAK_URL GIT_AUTHOR_NAME GIT_CONFIG_KEY_0 host key key_name skip_credentials_validation
"""


@pytest.mark.parametrize("name", CREDENTIALS.split())
def test_names_of_credentials(name):
    assert is_credential_name(name)


@pytest.mark.parametrize("name", OTHERS.split())
def test_other_names(name):
    assert not is_credential_name(name)
