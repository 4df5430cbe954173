package secret

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tokens are put together here, so that no scanner takes this file for a leak.
var (
	githubToken = "ghp" + "_" + strings.Repeat("aB3x", 9)
	modelKey    = "sk" + "-ant-api03-" + strings.Repeat("Zq7w", 8)
)

func newMasker(values ...Value) *Masker {
	m := NewMasker(func() []byte { return []byte("salt") })
	m.Learn(values...)
	return m
}

// starred shows each placeholder as a star.
func starred(text string) string { return placeholderPattern().ReplaceAllString(text, "*") }

func privateKey(label string) (pem string, lines []string) {
	data := make([]byte, 48*4+14)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for encoded := base64.StdEncoding.EncodeToString(data); encoded != ""; encoded = encoded[min(64, len(encoded)):] {
		lines = append(lines, encoded[:min(64, len(encoded))])
	}
	return "-----BEGIN " + label + "-----\n" + strings.Join(lines, "\n") + "\n-----END " + label + "-----\n", lines
}

func TestSecretsThatShowWhatTheyAre(t *testing.T) {
	for text, want := range map[string]string{
		"token " + githubToken + ".":                    "token *.",
		`{"log":"key:\n` + modelKey + `"}`:              `{"log":"key:\n*"}`,
		"AKIA" + "J4X7Q2M9B5T8C3VD":                     "*",
		"postgres://app:s3cr@t!@db:5432/x":              "postgres://app:*@db:5432/x",
		"redis://:opensesame@cache":                     "redis://:*@cache",
		`export DEPLOY_TOKEN="f3a9c1e07b5d42688a" # ci`: `export DEPLOY_TOKEN="*" # ci`,

		"  POSTGRES_PASSWORD: C0mposePw77\n":    "  POSTGRES_PASSWORD: *\n",
		"  - DB_PASSWORD=Summer2024\n":          "  - DB_PASSWORD=*\n",
		"  password: C0mposePw77\n":             "  password: *\n",
		"AWS_SECRET_KEY=wJalrXUtnFEMI/K7MD":     "AWS_SECRET_KEY=*",
		"-OLD_PASSWORD=Hist0ry!pw":              "-OLD_PASSWORD=*",
		`export GITLAB_PASSWORD="Bashrc9!pw"`:   `export GITLAB_PASSWORD="*"`,
		"add DB_PASSWORD=Tr0ub4dor&3 to .env":   "add DB_PASSWORD=* to .env",
		"db/shop?password=Jdbc5ecret&user=shop": "db/shop?password=*&user=shop",
		"User Id=sa;Password=Str0ngSqlPw;":      "User Id=sa;Password=*;",

		"https://hooks.slack.com/services/" + "T0AAAAAAA/B0BBBBBBB/qWeRtYuIoPaSdFgHjKlZxCvB": "https://hooks.slack.com/services/*",
	} {
		masked := newMasker().Mask(text)
		assert.Equal(t, want, starred(masked))
		assert.Equal(t, masked, newMasker().Mask(masked), "masking twice changes nothing")
	}
}

func TestCodeThatNamesASecretStays(t *testing.T) {
	m := newMasker(InFile(".env", []byte("PORT=80\nPOSTGRES_PASSWORD=sunflower\nCACHE_KEY=user_sessions\nTOKEN_TTL=3600\n"+
		"USE_AUTH=true\nTLS_KEY=/etc/ssl/app.key\nAPI_KEY=${OTHER_KEY}\nHOST=db.internal.example\n"))...)
	for _, code := range []string{
		"PORT=80", "TOKEN_TTL=3600", "USE_AUTH=true", "TLS_KEY=/etc/ssl/app.key", "API_KEY=${OTHER_KEY}", "HOST=db.internal.example",
		"image: sunflower", "select * from user_sessions", "POSTGRES_PASSWORD=sunflowers",
		`token := os.Getenv("GITHUB_TOKEN")`, "API_TOKEN=$(cat token.txt)", "API_KEY=DEFAULT_API_KEY_V2", "TOKEN=base64encode123(raw)",
		`strings.HasPrefix(token, "ghp_")`, "npm_config_fetch_retry_maxtimeout_in_milliseconds", "task-runner-for-the-nightly-build-2024",
		"sk-learn-is-a-library-for-machine-learning", "ghp_" + strings.Repeat("x", 36),
		"postgres://user:password@localhost", "postgres://%s:%s@%s", "https://${USER}:${PASS}@host", "mysql://root:$DB_PASS@db",
		"http://localhost:3000?mail=a@b.example", "docker://alpine:latest@sha256:abc", "ssh://git@host:22/repo",
		"postgres://postgres:postgres@db/app", "postgres://$DB_USER:$DB_PASS2@h", "mongodb://username:yourpassword@host",
		"http://localhost:4873,admin@example.com", "sk-learn-compatible-estimator2024", "root:%s@tcp(%s)/db", "ssh://host:team/repo@main",
		"password = hashed_pw2", "token: config.oauth2Token,", "PASSWORD: ${{ secrets.DB_PASSWORD }}", `login(password="Passw0rd!")`,
		`HEX_PAT = "[0-9A-Fa-f]{1,4}"`, "SIOCGLIFTOKEN=-0x3f879678", `Printf("nextToken:%-20s%+v")`,
		"--- PASS: TestTLS13Handshake/v2#01 (0.03s)", "API_TOKEN: readTokenOfUser",
		"const begin = \"-----BEGIN RSA PRIVATE KEY-----\"\nimport \"example.org/some/rather/long/path/to/a/package/of/ours\"",
	} {
		assert.Equal(t, code, m.Mask(code))
	}
	assert.Equal(t, "POSTGRES_PASSWORD=*\nPOSTGRES_PASSWORD: '*'", starred(m.Mask("POSTGRES_PASSWORD=sunflower\nPOSTGRES_PASSWORD: 'sunflower'")))
}

func TestPrivateKeysInEveryShape(t *testing.T) {
	pem, lines := privateKey("OPENSSH PRIVATE KEY")
	for name, text := range map[string]string{
		"whole": pem, "CRLF": strings.ReplaceAll(pem, "\n", "\r\n"), "in JSON": strings.ReplaceAll(pem, "\n", `\n`),
		"from grep": strings.ReplaceAll(pem, "\n", "\ndeploy/id.txt:7:"),
		"its start": strings.Split(pem, lines[3])[0], "its end": strings.Split(pem, lines[1])[1],
	} {
		masked := newMasker().Mask(text)
		for _, line := range lines {
			assert.NotContains(t, masked, line, name)
		}
		assert.Equal(t, strings.Count(text, "\n"), strings.Count(masked, "\n"), name)
	}
	certificate, _ := privateKey("CERTIFICATE")
	assert.True(t, strings.HasSuffix(newMasker().Mask(pem+certificate), certificate))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const value = "Tr0ub4dor&3"
	for _, file := range []string{
		"DB_PASS=" + value, "\ufeffDB_PASS=" + value + "\r\n", "A=1\rDB_PASS=" + value + "\r", "export DB_PASS='" + value + "' # old",
		"  DB_PASS = \"" + value + "\"  \n", "DB_PASS=" + value + " # note", "DB_PASS=\u00a0" + value + "\t\n", "# DB_PASS=" + value,
		"not a setting\nDB_PASS=\"" + value, "\xff\xfeP\x00W\x00=\x00" + strings.Join(strings.Split(value, ""), "\x00"),
		"DATABASE_URL=postgres://app:" + value + "@db/x", "DATABASE_URL=postgres://app:Tr0ub4dor%263@db/x",
		"//registry.example/:_authToken=" + value, "[pypi]\npassword = " + value, "npmAuthToken: " + value,
		"<server><id>a</id><password>" + value + "</password></server>", `{"http-basic": {"password": "` + value + `"}}`,
		"SECRET_KEY_BASE=" + value, "PGPASSWORD=" + value, ":rubygems_api_key: " + value,
	} {
		assert.Equal(t, "is * here", starred(newMasker(InFile(".env", []byte(file))...).Mask("is "+value+" here")), "%q", file)
	}
	hook := "HOOK=https://hooks.example/services/q8Zr41LmX0pW7yTe93BvKd"
	assert.Equal(t, "HOOK=https://hooks.example/services/*", starred(newMasker(InFile(".env", []byte(hook))...).Mask(hook)))
}

func TestWhatADotenvShows(t *testing.T) {
	for line, want := range map[string]string{
		"URL=postgres://u:Ab9/Cd3+Ef5=@h/db":                                     "URL=postgres://u:*@h/db",
		"URL=postgres://shop:Xk7#pQ/9z@localhost:5432/shop":                      "URL=postgres://shop:*@localhost:5432/shop",
		"JDBC_URL=jdbc:postgresql://db/shop?user=shop&password=sunflower&ssl=1":  "JDBC_URL=jdbc:postgresql://db/shop?user=shop&password=*&ssl=1",
		"CONN=Server=db;User Id=sa;Password=Str0ngSqlPw;":                        "CONN=Server=db;User Id=sa;Password=*;",
		"DB_DSN=host=db password=sunflower":                                      "DB_DSN=host=db password=*",
		"MYSQL_URL=shop:Myq1Secret@tcp(db:3306)/shop":                            "MYSQL_URL=shop:*@tcp(db:3306)/shop",
		"HOOK=https://chat.example/T0AAAAAAA/B0BBBBBBB/qWeRtYuIoPaSdFgHjKlZxCvB": "HOOK=https://chat.example/T0AAAAAAA/B0BBBBBBB/*",

		"DB_PASSWORD=/plIEvMVkwtL":                        "DB_PASSWORD=*",
		"URL=db://u:/rHntEjsvqRC@h/x":                     "URL=db://u:*@h/x",
		"DB_PASSWORD_REPLICA=sunflower":                   "DB_PASSWORD_REPLICA=*",
		"API_KEY_OPENWEATHER=owk9Xr2mQ7":                  "API_KEY_OPENWEATHER=*",
		"STRIPE_KEY=qzkwvbnmtx":                           "STRIPE_KEY=*",
		"ADMIN_PASS=123456789":                            "ADMIN_PASS=*",
		`SMTP_PASS='it\'s-M41lpw'`:                        "SMTP_PASS='*'",
		`SMTP_PASS='it'\''s-M41lpw'`:                      "SMTP_PASS='*'",
		"A_PASS='M41lpw\\'\nB='b'":                        "A_PASS='*'\nB='b'",
		"HEROKU_API=3f2b8c1e-9d4a-4b7e-a1c6-5e8f0d2b7a94": "HEROKU_API=*",
	} {
		assert.Equal(t, want, starred(newMasker(InFile(".env", []byte(line))...).Mask(line)))
	}
	for _, line := range []string{
		"STORAGE_KEY=userPrefs", "SORT_KEY=created_at", "S3_KEY=uploads/avatars", "AUTH_COOKIE_KEY=access_token_cookie", "BASIC_AUTH=disabled",
		"GOOGLE_APPLICATION_CREDENTIALS=config/service-account.json", "SSL_KEY=certs/server.key", "JWT_SECRET=your-secret-key-here",
		"PASSWORD_MIN_LENGTH=1024", "TOKEN_URL=https://id.example/token", "URL=postgres://web2py:web2py@db/app", "POSTGRES_PASSWORD=postgres",
		"URL=http://localhost:3000/users/@me", "AUTH_API=http://localhost:3000", "TOKEN_BROKER=http://localhost:8200", "AUTH0_TENANT=dev-4711",
		"TLS_SECRET=/Users/a/Library/tls", "HANDLER=AbstractUserSessionFactoryBean",
	} {
		assert.Empty(t, InFile(".env", []byte(line)), line)
	}
}

func TestAKnownValueAsProgramsPrintIt(t *testing.T) {
	m := newMasker(InFile(".env", []byte(`DB_PASSWORD=sunflower
		MAIL_TOKEN="a\"b9Qx7Lm2"
		MY_SECRET='ab1 cd2$ef3'
		ADMIN_PASS=123456789
		POSTGRES_PASSWORD=web2py`))...)
	m.Spare("/src/web2py-main")
	for text, want := range map[string]string{
		"{ password: 'sunflower' }": "{ password: '*' }", `{\"password\":\"sunflower\"}`: `{\"password\":\"*\"}`, "a sunflower": "a sunflower",
		`is a"b9Qx7Lm2`: "is *", `is a\"b9Qx7Lm2`: "is *", `is a\\\"b9Qx7Lm2`: "is *",
		`is a\\"b9Qx7Lm2`: "is *", `is ab1 cd2\$ef3`: "is *",
		"id = 1234567890": "id = 1234567890", "pass: 123456789": "pass: *",
		"web2py/app.py": "web2py/app.py", "POSTGRES_PASSWORD=web2py": "POSTGRES_PASSWORD=*",
	} {
		assert.Equal(t, want, starred(m.Mask(text)))
	}
}

func TestTheLinesOfAKeyFileAreKnown(t *testing.T) {
	pem, lines := privateKey("PRIVATE KEY")
	assert.Equal(t, "*\n*", starred(newMasker(InFile("tls/server.key", []byte(pem))...).Mask(lines[1]+"\n"+lines[2])))
	assert.Len(t, InFile("config/master.key", []byte("9fceb02d0ae598e95dc970b74767f193\n")), 1)
	certificate, _ := privateKey("CERTIFICATE")
	assert.Empty(t, InFile("ca.pem", []byte("# Serial: 4835703278459707669005204\n"+certificate)))
}

func TestWhichFilesHoldSecrets(t *testing.T) {
	for path, holds := range map[string]bool{
		"/p/.env": true, "/p/.ENV": true, "/p/api/.env.local": true, "/p/prod.env": true, "/p/.npmrc": true,
		"/p/.env.example": false, "/p/.env.d.ts": false, "/p/env.go": false, "/p/.environment": false,
	} {
		assert.Equal(t, holds, HoldsSecrets(path), path)
	}
}

func TestVariables(t *testing.T) {
	variables := []string{
		"DATABASE_URL=postgres://u:MADEUPDB@db/x", "MYSQL_PWD=MADEUPMYSQL", "GH_PAT=MADEUPPAT", "SENTRY_DSN=https://MADEUPDSN@errors/1", "DB_PASS=tiger",
		"PWD=/Users/A", "OLDPWD=/Users/B", "SSH_AUTH_SOCK=/tmp/agent.1234", "GIT_CONFIG_KEY_0=safe.directory", "COMMIT=0123456789abcdef0123456789abcdef01234567",
	}
	want := "DATABASE_URL=postgres://u:*@db/x MYSQL_PWD=* GH_PAT=* SENTRY_DSN=https://*@errors/1 DB_PASS=* " + strings.Join(variables[5:], " ")
	assert.Equal(t, want, starred(newMasker(InVariables(variables)...).Mask(strings.Join(variables, " "))))
}

func TestAPlaceholderDependsOnTheSalt(t *testing.T) {
	other := NewMasker(func() []byte { return []byte("other") })
	assert.NotEqual(t, newMasker().Mask(githubToken), other.Mask(githubToken))
}

func TestNoSplitLetsASecretThrough(t *testing.T) {
	pem, lines := privateKey("EC PRIVATE KEY")
	secrets := slices.Concat(lines[:4], []string{"Known-Value-91", "Xy7hidden", githubToken[4:], "9d8c7b6a5f4e3d2c", "C0mposePw77"})
	text := "a Known-Value-91 b https://u:Xy7hidden@host\n" + githubToken + "\nCI_TOKEN=9d8c7b6a5f4e3d2c\nDB_PASSWORD: C0mposePw77\n" + pem + "done"
	m := newMasker(Value{Name: "K", Text: "Known-Value-91"})
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var out strings.Builder
		stream := m.Stream()
		for rest := text; rest != ""; {
			n := min(1+random.IntN(30), len(rest))
			out.WriteString(stream.Next(rest[:n], n == len(rest)))
			rest = rest[n:]
		}
		shown := starred(out.String())
		for _, secret := range secrets {
			for i := range len(secret) - 5 {
				require.NotContains(t, shown, secret[i:i+6])
			}
		}
		require.Equal(t, strings.Count(text, "\n"), strings.Count(out.String(), "\n"))
		require.True(t, strings.HasSuffix(out.String(), "KEY-----\ndone"))
	}
}

func TestAPromptIsNotHeldBack(t *testing.T) {
	for _, prompt := range []string{"Password: ", "Continue? [y/N]", "API token: [none]", "listening on http://localhost:3000", "ready K"} {
		assert.Equal(t, prompt, newMasker(Value{Name: "A", Text: "Known-Value-91"}).Stream().Next(prompt, false))
	}
}

func TestAnEditedViewGetsItsSecretsBack(t *testing.T) {
	m := newMasker(Value{Name: "A", Text: "Known-Value-91"})
	file := "A=Known-Value-91\nPORT=91\n"
	view := m.View(file, "")
	require.Equal(t, "A=*\nPORT=91\n", starred(view.Text))

	restored, err := m.Restore(view, strings.Replace(view.Text, "PORT=91", "PORT=80", 1)+view.Text)
	require.NoError(t, err)
	assert.Equal(t, "A=Known-Value-91\nPORT=80\n"+file, restored)

	_, err = m.Restore(View{}, view.Text)
	require.ErrorContains(t, err, "this file does not hold")
	_, err = m.Restore(view, strings.ReplaceAll(view.Text, "secret", "hidden"))
	require.ErrorContains(t, err, "would change a part")
	_, err = m.Restore(m.View(file+view.Text, ""), view.Text)
	require.ErrorContains(t, err, "holds both")

	assert.Equal(t, file, m.View(file, "-A=Known-Value-91").Text, "what the model spells out must match")
	const manual = "A placeholder looks like [secret:0123abcd].\n"
	restored, err = m.Restore(m.View(manual, ""), manual+"More.\n")
	require.NoError(t, err)
	assert.Equal(t, manual+"More.\n", restored)
}

func TestOnlyWhatTheUserTypedIsLent(t *testing.T) {
	m := newMasker(Value{Text: modelKey}, Value{Name: "A", Text: "Known-Value-91"})
	m.Lend("use " + githubToken + " and " + modelKey + " and db://u:a$b;c9@host")
	assert.Equal(t, githubToken+" * * db://u:*@host", starred(m.RestoreLent(m.Mask(githubToken+" "+modelKey+" Known-Value-91 db://u:a$b;c9@host"))))
	require.Error(t, RefusePlaceholders("echo "+m.Mask(modelKey)))
	require.NoError(t, RefusePlaceholders("grep '[secret:' log"))
}

func TestPastedCodeIsNotLearned(t *testing.T) {
	const code = "App(SECRET_KEY=settings.SECRET_KEY, CSRF_TOKEN=get_token(request))"
	m := newMasker()
	m.Lend(code)
	assert.Equal(t, code, m.Mask(code))
}

// The speed must not fall as the text grows.
func BenchmarkMaskOfRepeats(b *testing.B) {
	m := newMasker(Value{Name: "A_PASS", Text: "sunflower"})
	for _, unit := range []string{"password=", "A_TOKEN=a1b2c3d4! ", "://a:b", "a:b@tcp(", "sk-", "sunflower ", ": ", "PRIVATE KEY"} {
		for _, size := range []int{64 << 10, 1 << 20} {
			text := strings.Repeat(unit, size/len(unit))
			b.Run(fmt.Sprintf("%s%dKiB", unit, size>>10), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					m.Mask(text)
				}
			})
		}
	}
}

func BenchmarkMask(b *testing.B) {
	m := newMasker()
	for i := range 50 {
		m.Learn(Value{Name: "KEY", Text: strings.Repeat(string(rune('A'+i)), 4) + "-made-up-value-7"})
	}
	text := strings.Repeat("if err := run(ctx, \"https://example.org/a\"); err != nil { MAX_SIZE=10 }\n", 500)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		m.Mask(text)
	}
}
