import pytest

from reconciler.engine.secrets import credentials_in, is_credential_name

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


@pytest.mark.parametrize(
    ("name", "value", "found"),
    [
        ("VAULT_TOKEN", "hvs.CAESIJ", {"hvs.CAESIJ"}),
        ("AWS_SECRET_ACCESS_KEY", "/Jal/rXUtnFEMI+K7", {"/Jal/rXUtnFEMI+K7"}),
        ("AWS_SECRET_ACCESS_KEY", "/JalrXUtnFEMI+K7", {"/JalrXUtnFEMI+K7"}),
        ("DATABASE_URL", "postgres://app:s%40lt9@db:5432/app", {"s%40lt9", "s@lt9"}),
        ("REDIS_URL", "redis://:p@ss/w@cache", {"p@ss/w"}),
        ("BROKERS", "amqp://a:first1@x,amqp://b:second@y", {"first1", "second"}),
        ("https_proxy", "me:letmein@proxy:3128", {"letmein"}),
        ("SENTRY_DSN", "https://0123456789abcdef@sentry.test/1", {"0123456789abcdef"}),
        ("PG_CONN_STR", "host=db password='two words' user=app", {"two words"}),
        ("JDBC", "jdbc:postgresql://db/app?user=app&password=opensesame", {"opensesame"}),
        ("STORAGE", "AccountName=acme;AccountKey=c2VjcmV0==", {"c2VjcmV0=="}),
        ("TF_CLI_ARGS", "-var=db_password=swordfish -no-color", {"swordfish"}),
        ("GOOGLE_CREDENTIALS", '{"project_id": "shop", "private_key": "a\\nb"}', {"a\nb"}),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/key.json", set()),
        ("VAULT_TOKEN_FILE", "token.txt", set()),
        ("REQUIRE_AUTH", "True", set()),
        ("AWS_ACCESS_KEY_ID", "test", set()),
        ("GITHUB_TOKEN", "", set()),
        ("ORIGIN", "ssh://git@example.test/infra", set()),
        ("NPM_REGISTRY", "http://localhost:4873/@acme", set()),
        ("LS_COLORS", "di=01;34:*.pat=00;90:*.jwt=38;5", set()),
    ],
)
def test_credentials_in_the_environment(name, value, found):
    assert set(filter(None, credentials_in({name: value}))) == found
