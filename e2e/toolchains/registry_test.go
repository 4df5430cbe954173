//go:build toolchains

package toolchains

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

const (
	// registryURL is reached only through a registry, which poses as this machine's own proxy.
	registryURL = "http://registry.test"
	// debianPlugins has Maven's own plugins.
	debianPlugins = "/usr/share/maven-repo"
)

// Each of these is a package in every language, which gives "hello from" and its name.
var packageNames = []string{"cached", "later", "fresh"}

type files = map[string]string

// A registry serves the packages on loopback, and records what is asked of it.
type registry struct {
	*httptest.Server
	mu       sync.Mutex
	requests []string
}

func newRegistry(t *testing.T, packages files) *registry {
	r := &registry{}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodConnect {
			r.tunnelToSelf(w)
			return
		}
		path := request.URL.Path
		r.mu.Lock()
		r.requests = append(r.requests, path)
		r.mu.Unlock()
		content, ok := packages[path]
		switch plugin, isMaven := strings.CutPrefix(path, "/maven/"); {
		case ok:
			w.Header().Set("Cache-Control", "public, max-age=3600")
			w.Header().Set("Content-Type", map[byte]string{'{': "application/json", '<': "text/html"}[content[0]])
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			_, _ = io.WriteString(w, content)
		case isMaven:
			http.ServeFile(w, request, debianPlugins+"/"+plugin)
		default:
			http.NotFound(w, request)
		}
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *registry) tunnelToSelf(w http.ResponseWriter) {
	far, err := net.Dial("tcp", r.Listener.Addr().String())
	if err != nil {
		return
	}
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(far, buffered); _ = far.Close() }()
	_, _ = io.Copy(near, far)
}

// take returns the requests since it was last called.
func (r *registry) take() (requests []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests, r.requests = r.requests, nil
	return requests
}

func makePackages(t *testing.T) files {
	all := files{"/cargo/config.json": `{"dl":"` + registryURL + `/crates"}`}
	classes := compileJava(t)
	for _, name := range packageNames {
		greeting := `"hello from ` + name + `"`

		module := "example.test/" + name
		all["/go/"+module+"/@v/v1.0.0.info"] = `{"Version":"v1.0.0"}`
		all["/go/"+module+"/@v/v1.0.0.mod"] = "module " + module + "\n"
		all["/go/"+module+"/@v/v1.0.0.zip"] = zipOf(t, files{module + "@v1.0.0/dep.go": "package dep\nconst Greeting = " + greeting + "\n"})

		tarball := tarOf(t, files{"package/package.json": `{"name":"` + name + `","version":"1.0.0"}`, "package/index.js": "module.exports = " + greeting + "\n"})
		path, sum := "/npm/"+name+"/-/"+name+"-1.0.0.tgz", sha512.Sum512([]byte(tarball))
		all[path] = tarball
		all["/npm/"+name] = fmt.Sprintf(`{"name":%[1]q,"dist-tags":{"latest":"1.0.0"},"time":{"1.0.0":"2020-01-01T00:00:00Z"},`+
			`"versions":{"1.0.0":{"name":%[1]q,"version":"1.0.0","dist":{"tarball":%[2]q,"shasum":"%[3]x","integrity":"sha512-%[4]s"}}}}`,
			name, registryURL+path, sha1.Sum([]byte(tarball)), base64.StdEncoding.EncodeToString(sum[:]))

		info, path := name+"-1.0.dist-info/", "/wheels/"+name+"-1.0-py3-none-any.whl"
		all[path] = zipOf(t, files{
			name + ".py": "greeting = " + greeting + "\n", info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0\n",
			info + "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n", info + "RECORD": name + ".py,,\n" + info + "METADATA,,\n" + info + "WHEEL,,\n" + info + "RECORD,,\n",
		})
		all["/simple/"+name+"/"] = fmt.Sprintf(`<!DOCTYPE html><a href="%s#sha256=%x">%s-1.0-py3-none-any.whl</a>`, path, sha256.Sum256([]byte(all[path])), name)

		crate := tarOf(t, files{
			name + "-1.0.0/Cargo.toml": "[package]\nname = '" + name + "'\nversion = '1.0.0'\n",
			name + "-1.0.0/src/lib.rs": "pub const GREETING: &str = " + greeting + ";\n",
		})
		all["/crates/"+name+"/1.0.0/download"] = crate
		all["/cargo/"+name[:2]+"/"+name[2:4]+"/"+name] = fmt.Sprintf(`{"name":%q,"vers":"1.0.0","deps":[],"features":{},"cksum":"%x"}`, name, sha256.Sum256([]byte(crate)))

		path = "/maven/test/" + name + "/1.0/" + name + "-1.0"
		all[path+".pom"] = "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>" + name + "</artifactId><version>1.0</version></project>"
		all[path+".jar"] = zipOf(t, files{name + "/Dep.class": classes[name+"/Dep.class"]})
	}
	return all
}

func compileJava(t *testing.T) files {
	sources := files{}
	for _, name := range packageNames {
		sources[name+"/Dep.java"] = "package " + name + `; public class Dep { public static final String GREETING = "hello from ` + name + `"; }`
	}
	javac := exec.CommandContext(t.Context(), "sh", "-c", "javac */Dep.java")
	javac.Dir, javac.Stderr = testrig.Dir(t, sources), os.Stderr
	require.NoError(t, javac.Run())
	classes := files{}
	for _, name := range packageNames {
		classes[name+"/Dep.class"] = testrig.ReadFile(t, javac.Dir+"/"+name+"/Dep.class")
	}
	return classes
}

func zipOf(t *testing.T, content files) string {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for name, text := range content {
		file, err := w.Create(name)
		require.NoError(t, err)
		_, _ = io.WriteString(file, text)
	}
	require.NoError(t, w.Close())
	return archive.String()
}

func tarOf(t *testing.T, content files) string {
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	w := tar.NewWriter(compressor)
	for name, text := range content {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}))
		_, _ = io.WriteString(w, text)
	}
	require.NoError(t, w.Close())
	require.NoError(t, compressor.Close())
	return archive.String()
}
