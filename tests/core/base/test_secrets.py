"""Every secret here is invented, and keys are put together from parts, so that no scanner takes them for real."""

import json
import random
import string
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxladder_core.base.masks import detected, mask_of
from ctxladder_core.base.secrets import secrets_in


def drawn(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


def found(text):
    return [text[start:end] for start, end in secrets_in(text)]


HEX = "0123456789abcdef"
UUID = "3f2b8c1e-7a4d-4e9b-b6c2-91d05e7f3a68"
GITHUB = "ghp" + "_" + drawn(36)
AWS_ID = "AK" + "IA" + drawn(16, string.ascii_uppercase + "234567")
KEYS = [
    GITHUB,
    "github" + "_pat_" + drawn(22) + "_" + drawn(59),
    "gl" + "pat-" + drawn(20),
    "sk-" + "ant-api03-" + drawn(40) + "_-" + drawn(53),
    "sk-" + "ant-oat01-" + drawn(95),
    "sk-" + "proj-" + drawn(120),
    "sk-" + drawn(48),
    "sk-" + "or-v1-" + drawn(64, HEX),
    "gsk" + "_" + drawn(52),
    "SG" + "." + drawn(22) + "." + drawn(43),
    AWS_ID,
    "AI" + "za" + drawn(35),
    "ya29" + "." + drawn(90),
    "xox" + "b-2048163264-1024512256-" + drawn(24),
    "sk" + "_live_" + drawn(24),
    "npm" + "_" + drawn(36),
    "pypi" + "-AgE" + drawn(90),
    "hf" + "_" + drawn(34, string.ascii_letters),
    "5814203967" + ":AA" + drawn(33),
    "MT" + drawn(24) + "." + drawn(6) + "." + drawn(38),
    "ey" + "J" + drawn(33) + ".ey" + "J" + drawn(60) + "." + drawn(43),
    "AGE-SECRET" + "-KEY-1" + drawn(58, string.ascii_uppercase + "234567"),
]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("place", ["@", "use @.", "`@`", "-@\r\n", "令牌@。", "\x1b[32m@\x1b[0m", "İİ X_TOKEN='@'"])
def test_a_key_is_known_by_its_prefix(key, place):
    start = place.index("@")
    assert secrets_in(place.replace("@", key)) == [(start, start + len(key))]


# In each, the secrets stand between ⟦ and ⟧.
SETTINGS = [
    "DB_PASSWORD=⟦hunter2⟧",
    "DB_PASSWORD=⟦swordfish⟧",
    "DB_PASSWORD=⟦supersecret⟧",
    "DB_PASSWORD=⟦super-secret-password⟧",
    "DB_PASSWORD=⟦482913⟧",
    "DB_PASSWORD=⟦p@ss#w0rd&(x)!⟧",
    "DB_PASSWORD=⟦Tr0ub4dor&3⟧",
    "DB_PASSWORD=⟦blue.moon⟧",
    "DB_PASSWORD=⟦hunter2⟧ # the old one",
    'DB_PASSWORD="⟦correct horse battery⟧"',
    "export DB_PASS='⟦hunter2⟧'",
    "export PGPASSWORD=⟦swordfish⟧",
    "PASS=⟦swordfish⟧",
    "DB_PASSWORD=⟦(9xKq!2&m⟧",
    "DB_PASSWORD=⟦[9xKq!2&m⟧",
    "DB_PASSWORD=⟦$kq%2&mz⟧",
    "MYSQL_PWD=⟦swordfish⟧",
    "DB_PASSWORD_PROD=⟦swordfish⟧",
    *(f"{qualifier}_PASSWORD=⟦swordfish⟧" for qualifier in ("CACHE", "PRIMARY", "SITE", "SYNC")),
    "GPG_PASSPHRASE=⟦swordfish⟧",
    "NEXT_SECRET=⟦swordfish⟧",
    "DB_PASSWORD_REPLICA=⟦hunter2⟧",
    "PASSWORD_DB=⟦Tr0ub4dor&3⟧",
    "RESET_PASSWORD=⟦hunter2⟧",
    *(f"{name}=⟦{drawn(32)}⟧" for name in ("API_KEY_MAPS", "SECRET_KEY_JWT", "GH_TOKEN_CI", "STRIPE_SK", "APP_SALT")),
    "API_KEY=⟦fake-Xk29dQ7mB3vLp8Zr⟧",
    "DB_PASSWORD=⟦exchangeit4u⟧",
    "DATABASE_URL=postgres://app:⟦s3c/r3t⟧@db:5432/app",
    "DSN=app:⟦swordfish⟧@tcp(db:3306)/app",
    "db.example.org:5432:app:ada:⟦swordfish⟧",
    "JWT_SECRET=⟦keyboardcat⟧",
    "API_TOKEN=⟦abcdefgh⟧",
    f"HEROKU_API_KEY=⟦{UUID}⟧",
    f"SECRET_KEY_BASE=⟦{drawn(64, HEX)}⟧",
    f"MAPS_KEY=⟦{drawn(32, HEX)}⟧",
    f"APP_KEY=⟦base64:{drawn(43)}=⟧",
    f"aws_secret_access_key = ⟦{drawn(20)}/{drawn(19)}⟧",
    "DATABASE_URL=postgres://app:⟦s3cr@t⟧@db:5432/app",
    "REDIS_URL=redis://:⟦swordfish⟧@cache",
    "password: ⟦hunter2⟧",
    "  password: ⟦swordfish⟧",
    "  POSTGRES_PASSWORD: ⟦Swordfish⟧",
    "  - POSTGRES_PASSWORD=⟦swordfish⟧",
    '  "password": "⟦swordfish⟧",',
    f'  "auth": "⟦{drawn(30)}==⟧"',
    'client_secret = "⟦swordfish⟧"',
    "password = ⟦hunter2⟧",
    "spring.datasource.password=⟦swordfish⟧",
    f"api.key=⟦{drawn(32, HEX)}⟧",
    f"//registry.example.org/:_authToken=⟦{UUID}⟧",
    "machine example.org login ada password ⟦swordfish⟧",
    "<password>⟦swordfish⟧</password>",
    "ENV DB_PASSWORD ⟦swordfish⟧",
]
ELSEWHERE = [
    "HOST=db\nSMTP_PASSWORD=⟦abcd efgh ijkl mnop⟧\nPORT=25",
    "[client]\nuser = ada\npassword = ⟦swordfish⟧\n",
    "machine example.org\n  login ada\n  password ⟦swordfish⟧\n",
    "- name: DB_PASSWORD\n  value: ⟦swordfish⟧\n",
    "\x1b[01;31m\x1b[KDB_PASSWORD\x1b[m\x1b[K=⟦hunter2⟧\x1b[m",
    "DB_PASSWORD=⟦pässwörd⟧\n",
    "PGPASSWORD=⟦swordfish⟧ psql app",
    "docker run -e DB_PASSWORD=⟦swordfish⟧ -e MODE=x app",
    "echo 'DB_PASSWORD=⟦hunter2⟧' >> .env",
    "DB_PASSWORD=${DB_PASSWORD:-⟦hunter2⟧}",
    "Server=db;User Id=sa;Password=⟦Hunter2!⟧;Encrypt=true",
    'connect(user="ada", password="⟦swordfish⟧")',
    'password: str = "⟦swordfish⟧"',
    f'const apiKey = "⟦{drawn(32, HEX)}⟧";',
    'dbPassword := "⟦hunter2⟧"',
    "'password' => '⟦swordfish⟧',",
    'os.environ["DB_PASSWORD"] = "⟦hunter2⟧"',
    "define('DB_PASSWORD', '⟦hunter2⟧');",
    "CREATE USER app WITH PASSWORD '⟦swordfish⟧';",
    "CREATE USER app IDENTIFIED BY '⟦swordfish⟧';",
    "mysql -u root -p⟦swordfish⟧ app",
    "sshpass -p '⟦swordfish⟧' ssh host",
    "docker login -u ada -p ⟦swordfish⟧ registry",
    "redis-cli -h cache -a ⟦swordfish⟧ ping",
    "tool --password ⟦hunter2⟧ --verbose",
    "tool --password=⟦swordfish⟧ --verbose",
    f"tool --api-key ⟦{drawn(24)}⟧",
    "curl -s \\\n  -u ada:⟦swordfish⟧ https://example.org",
    f"curl -H 'Authorization: Bearer ⟦{drawn(30)}⟧' https://example.org",
    "Authorization: Basic ⟦YWRhOnN3b3JkZmlzaA==⟧",
    f'{{"Authorization": "⟦{drawn(30)}⟧"}}',
    f"X-Api-Key: ⟦{drawn(30)}⟧",
    f"Cookie: theme=dark; sid=⟦{drawn(26)}⟧; csrf=⟦{drawn(20)}⟧",
    f"Set-Cookie: sid=⟦{drawn(26)}⟧; Path=/; HttpOnly",
    f"https://example.org/feed?access_token=⟦{drawn(30)}⟧&page=2",
    f"https://example.org/maps?key=⟦{drawn(30)}⟧&page=2",
    f"https://example.org/login?next=feed%3Fkey%3D⟦{GITHUB}⟧",
    f"https://⟦{drawn(40, HEX)}⟧@example.org/repo.git",
    f"https://x-access-token:⟦{GITHUB}⟧@example.org/repo.git",
    "https://hooks.slack" + f".com/services/⟦T024BE7LD/B01A2B3C4/{drawn(24)}⟧",
    "https://discord.com/api" + f"/webhooks/812345678901234567/⟦{drawn(68)}⟧",
    f"ada,⟦{AWS_ID}⟧,⟦{drawn(40)}⟧",
    "password: ⟦hunter2⟧, user: ada",
    "my password is ⟦hunter2⟧, please log in",
    "The password for the staging database is ⟦Tr0ub4dor&3⟧.",
    'the password is "⟦swordfish⟧"',
    "log in as ada with password ⟦hunter2⟧ and look",
    f"here is the API key: ⟦{drawn(32, HEX)}⟧",
    "**Password:** `⟦hunter2⟧`",
    "数据库密码是⟦hunter2⟧，请连接",
]
MARGINS = ["@", "A=1\r\n@\r\nB=2\r\n", "     7\t@\n", "     7→@\n", "7:@", "deploy/.env:7:@\n", "+@\n", " x\n-@\n"]


def check(marked):
    """Also as JSON text, where the span must hold the whole value and no part of an escape around it."""
    for _ in range(3):
        text = marked.replace("⟦", "").replace("⟧", "")
        assert found(text) == [part.partition("⟧")[0] for part in marked.split("⟦")[1:]], text
        marked = json.dumps({"input": marked}).replace("\\u27e6", "⟦").replace("\\u27e7", "⟧")


@pytest.mark.parametrize("line", SETTINGS)
def test_a_setting_is_found_however_its_file_is_printed(line):
    for margin in MARGINS:
        check(margin.replace("@", line))


@pytest.mark.parametrize("text", ELSEWHERE)
def test_a_secret_is_known_by_its_place(text):
    check(text)


@pytest.mark.parametrize("line", ["DB_PASSWORD=@", 'password = "@"', "  password: @"])
def test_nearly_every_generated_password_is_found_whatever_its_signs(line):
    alphabet, chance = string.ascii_letters + string.digits + "!@#$%^&*()-_=+[]{}.,;:?", random.Random(0)
    passwords = ["".join(chance.choices(alphabet, k=16)) for _ in range(500)]
    assert sum(not found(line.replace("@", password)) for password in passwords) <= 15


BEGIN, END = (f"-----{word} RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
BODY = [drawn(length)[:64] for length in (64, 65, 66)] + ["Qk9a=="]


@pytest.mark.parametrize("margin", ["", "+", "-", "    ", "{:6}\t", "{:6}→", "keys/id_rsa:{}:"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "lines",
    [
        [BEGIN, "⟦" + BODY[0], *BODY[1:3], BODY[3] + "⟧", END, "more text"],
        [BEGIN, "Proc-Type: 4,ENCRYPTED", "", "⟦" + BODY[0], BODY[3] + "⟧", END],
        [BEGIN, "⟦" + BODY[0], BODY[1][:9] + "⟧"],
        [BEGIN, "⟦" + BODY[0] + "⟧", "the rest was cut off"],
        ["the start was cut off", "⟦" + BODY[1], BODY[3] + "⟧", END],
    ],
)
def test_a_private_key_is_found_whole_or_cut(lines, margin, line_end):
    check(line_end.join(margin.format(number) + line for number, line in enumerate(lines, 1)))


def test_a_private_key_on_one_line():
    check(f"KEY={BEGIN} ⟦{' '.join(BODY)}⟧ {END}")


HARMLESS = [
    'password = os.environ["DB_PASSWORD"]',
    'DB_PASSWORD=os.getenv("DB_PASSWORD")',
    "const apiKey = process.env.API_KEY2;",
    "token = get_token()",
    "password = password1",
    "password = entered",
    'TOKEN = r"[A-Za-z_][A-Za-z0-9_]*"',
    "password = sha256_digest",
    "const API_KEY=process.env.MAPS",
    "self.password = new_password",
    "password: str",
    "    password: SecretStr",
    "  password: string;",
    "  password: Option<String>,",
    "  password: hashed,",
    "connect(token=token, password=db_password)",
    "    password=given",
    "settings(SECRET_KEY=SECRET_KEY)",
    'print("password: " + given + "!")',
    'if password == "":',
    'FIELD_PASSWORD = "password"',
    'apiKey = "OPENAI_API_KEY"',
    '"password": "Enter your password"',
    'get("password", "username")',
    'credentials: "same-origin"',
    "DB_PASSWORD=",
    "DB_PASSWORD=\nDB_USER=ada",
    'DB_PASSWORD=""',
    "DB_PASSWORD=${DB_PASSWORD}",
    "DB_PASSWORD=$DB_PASS",
    'DB_PASSWORD="$(pass show db)"',
    "password: {{ vault_password }}",
    "GH_TOKEN: ${{ secrets.GH_TOKEN }}",
    "API_KEY=<your-key>",
    "API_KEY=<your key here>",
    "API_KEY=xxxx",
    "API_KEY=your_api_key_here",
    "API_KEY=sk-...",
    "DB_PASSWORD=changeme",
    "DB_PASSWORD=********",
    "ghp" + "_" + "x" * 36,
    "postgres://user:password@localhost/app",
    "postgres://%s:%s@%s/app",
    "http://localhost:8080/@scope/name",
    "Authorization: Bearer $TOKEN",
    "Bearer authentication",
    "http://localhost:$PORT1/@vite/client",
    "http://localhost:8080/users/ada2@example.org",
    "127.0.0.1:5432:5432",
    "RESET_PASSWORD = 'auth/RESET'",
    "SET_TOKEN='setToken'",
    'inputPassword: "#pw-input",',
    "changePassword: 'user.update',",
    '"forgotPassword": "Forgot it",',
    '"password": "Passwort",',
    "PASSWORD_POLICY=strict",
    "PASSWORD_MAX_AGE=90days",
    f"API_KEY_ID={drawn(20)}",
    f"TOKEN_ADDRESS=0x{drawn(40, HEX)}",
    f"PASSWORD_HASH={drawn(60)}",
    "max_tokens=4096",
    "MAX_TOKENS=128000",
    "PASSWORD_MIN_LENGTH=12345",
    "PASSWORD_FILE=/run/secrets/db",
    "PRIVATE_KEY=~/.ssh/id_ed25519",
    "PWD=/home/ada/project2",
    "--- PASS: TestParse2 (0.00s)",
    "id-token: write",
    '"passwd:shell",',
    "private_key: Ed25519PrivateKey",
    "a library identified by 'name'",
    "- **Secret redaction** comes first",
    "GH_TOKEN=ghp_xxx tool",
    "mkdir -p build && mysql -p app",
    "the password is wrong",
    "the password is base64-encoded",
    "use --password to give it",
    f"commit {drawn(40, HEX)}",
    f"sha256:{drawn(64, HEX)}",
    f'"integrity": "sha512-{drawn(86)}=="',
    f'"sessionId": "{UUID}"',
    f'"key": "{UUID}"',
    f"CACHE_KEY={drawn(40, HEX)}",
    f"PUBLIC_KEY={drawn(44)}",
    "task-runner-config-for-the-2nd-deployment",
    "sk-learn-compatible-estimator-v2",
    f'if line.startswith("{BEGIN}"):\n    return parsePrivateKeyFromBlock(line)',
    f"{BEGIN}\n...\n{END}",
]


@pytest.mark.parametrize("text", HARMLESS)
def test_code_hashes_and_placeholders_stay(text):
    for margin in MARGINS:
        check(margin.replace("@", text))


@pytest.mark.parametrize("marked", SETTINGS + ELSEWHERE)
def test_a_mask_is_no_secret(marked):
    first, *parts = marked.split("⟦")
    masked = first + "".join(mask_of("3fa9c2d4") + part.partition("⟧")[2] for part in parts)
    assert detected(masked) == []


@given(st.lists(st.sampled_from([*SETTINGS, *ELSEWHERE, BEGIN, END, *BODY, "\\", "\\n", '"', "\n", " "]), max_size=12))
def test_spans_are_in_order_and_apart(parts):
    text = "".join(parts).replace("⟦", "").replace("⟧", "")
    edges = [edge for start, end in secrets_in(text) for edge in (start, end - 0.5)]
    assert edges == sorted(set(edges)) and all(0 <= edge < len(text) for edge in edges)


def test_importing_compiles_no_pattern():
    program = (
        "import ctxladder_core.base.spans, re; re.compile = re._compile = None; import ctxladder_core.base.secrets"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
