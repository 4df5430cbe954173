//go:build toolchains

package toolchains

import "fmt"

// A toolchain is a small project. In its files and scripts, DEP stands for the package that it depends on.
type toolchain struct {
	name string
	// bin names the variable with a folder to put first in PATH.
	bin string
	// home holds the user's settings. Some of them move a cache.
	home, project files
	// build installs, builds and tests, and prints the package's greeting.
	build string
	// locks are the files that a build leaves to be committed.
	locks []string
	// afterwards is what the user runs on the sandbox's work, once its cache is gone.
	afterwards string
	// installed is a file of the package that the tool hard-links to its cache.
	installed string
}

var (
	nodeProject = files{
		"package.json": `{"name":"app","version":"1.0.0","license":"MIT","scripts":{"test":"node test.js"},"dependencies":{"DEP":"1.0.0"}}`,
		"test.js":      `console.log(require("DEP"))`,
	}
	npmrc = "registry=" + registryURL + "/npm/\n"

	javaSource = `public class App { public static void main(String[] args) throws Exception {
	java.io.File.createTempFile("app", ".so").delete(); System.out.println(DEP.Dep.GREETING); } }`
	mavenHome = files{".m2/settings.xml": `<settings><!-- <localRepository>/not/this</localRepository> -->
<localRepository>${env.HOME}/moved/maven</localRepository>
<mirrors><mirror><id>test</id><mirrorOf>*</mirrorOf><url>` + registryURL + `/maven</url></mirror></mirrors></settings>`}
	mavenProject = files{
		"src/main/java/App.java": javaSource,
		"pom.xml": `<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>app</artifactId><version>1</version>
<properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
<dependencies><dependency><groupId>test</groupId><artifactId>DEP</artifactId><version>1.0</version></dependency></dependencies></project>`,
	}
	mavenBuild = "mvn -B -q $USERS_MAVEN_FLAGS org.apache.maven.plugins:maven-compiler-plugin:$(ls " + debianPlugins +
		"/org/apache/maven/plugins/maven-compiler-plugin | head -1):compile && java -cp target/classes App"
)

// crowded adds so many packages to a store that a project gets only its own.
func crowded(pattern string, home files) files {
	for i := range 250 {
		home[fmt.Sprintf(pattern, i)] = "{}"
	}
	return home
}

var toolchains = []toolchain{
	{
		name: "gradle",
		home: files{".gradle/gradle.properties": "registry=" + registryURL + "/maven\norg.gradle.jvmargs=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC\n"},
		project: files{
			"src/main/java/App.java": javaSource, "settings.gradle": "rootProject.name = 'app'",
			"build.gradle": "plugins { id 'java' }\nrepositories { maven { url = registry; allowInsecureProtocol = true } }\ndependencies { implementation 'test:DEP:1.0' }\n" +
				"def probe = new File(System.getProperty('java.io.tmpdir'), 'probe' + new Random().nextInt()); assert probe.mkdir() && probe.delete()",
		},
		build:      "gradle -q $USERS_GRADLE_FLAGS classes && java -cp build/classes/java/main App",
		afterwards: "java -cp build/classes/java/main App",
	},
	{name: "maven-3.8", home: mavenHome, project: mavenProject, build: mavenBuild, afterwards: "java -cp target/classes App"},
	{name: "maven-3.9", bin: "MAVEN39", home: mavenHome, project: mavenProject, build: mavenBuild, afterwards: "java -cp target/classes App"},
	{
		name: "go",
		home: files{".config/go/env": "GOPROXY=" + registryURL + "/go\nGONOSUMDB=example.test\nGOFLAGS=-mod=mod -buildvcs=false\n", ".config/go/telemetry/mode": "off"},
		project: files{
			"go.mod":  "module app\ngo 1.24\nrequire example.test/DEP v1.0.0\n",
			"main.go": "package main\nimport \"example.test/DEP\"\nfunc main() { println(dep.Greeting) }\n",
			// Go is started by make. It fails if it has to compile the runtime, which the user has done.
			"Makefile": "all:\n\tgo build -v -o app . 2>log; cat log; ./app\n\ttest -n \"$$BY_USER\" || ! grep -x runtime log\n\tgo mod verify\n",
		},
		build: "make -s", afterwards: "./app", locks: []string{"go.sum"},
	},
	{
		name: "npm", home: files{".npmrc": npmrc + "cache = ~/moved/npm\r\n"}, project: nodeProject,
		build: "npm install && npm ci && npm test", afterwards: "npm test", locks: []string{"package-lock.json"},
	},
	{
		name: "pnpm", home: crowded(".local/share/pnpm/store/v10/index/00/%d-other@1.json", files{".npmrc": npmrc}), project: nodeProject,
		build: "pnpm install && pnpm test", afterwards: "pnpm test && pnpm add cached", locks: []string{"pnpm-lock.yaml"},
		installed: "node_modules/DEP/index.js",
	},
	{
		name: "yarn-1", bin: "YARN1", project: nodeProject,
		home:  files{".npmrc": npmrc, ".yarnrc": "registry \"" + registryURL + "/npm/\"\n"},
		build: "yarn install && yarn test", afterwards: "yarn test", locks: []string{"yarn.lock"},
	},
	{
		name: "yarn-4", bin: "YARN4",
		home:    files{".yarnrc.yml": "npmRegistryServer: " + registryURL + "/npm\nunsafeHttpWhitelist: [registry.test]\n"},
		project: files{"package.json": nodeProject["package.json"], "test.js": nodeProject["test.js"], ".yarnrc.yml": "nodeLinker: pnp\n"},
		build:   "yarn install && yarn test", afterwards: "yarn test", locks: []string{"yarn.lock"},
	},
	{
		// pip asks an index each time, whatever it has cached, so the wheel is named by its address.
		name: "pip", home: files{".config/pip/pip.conf": "[global]\ntrusted-host = registry.test\n"},
		project: files{"requirements.txt": "DEP @ " + registryURL + "/wheels/DEP-1.0-py3-none-any.whl\n", "test.py": "import DEP\nprint(DEP.greeting)\n"},
		build: "python3 -m venv --without-pip .venv && .venv/bin/python $(ls /usr/share/python-wheels/pip-*.whl)/pip install -r requirements.txt && " +
			".venv/bin/python test.py",
		afterwards: ".venv/bin/python test.py",
	},
	{
		name: "uv", home: crowded(".cache/uv/archive-v0/%d/other.py", files{".config/uv/uv.toml": "index-url = '" + registryURL + "/simple'\n"}),
		project: files{
			"pyproject.toml": "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['DEP']\n",
			"test.py":        "import DEP\nprint(DEP.greeting)\n",
		},
		build: "uv run test.py", afterwards: "uv run --offline test.py", locks: []string{"uv.lock"},
		installed: ".venv/lib/*/site-packages/DEP.py",
	},
	{
		name: "cargo",
		home: files{".cargo/config.toml": "source.crates-io.replace-with = 'test'\nsource.test.registry = 'sparse+" + registryURL + "/cargo/'\n"},
		project: files{
			"Cargo.toml":  "[package]\nname = 'app'\nversion = '1.0.0'\nedition = '2021'\n[dependencies]\nDEP = '1'\n",
			"src/main.rs": "fn main() { println!(\"{}\", DEP::GREETING) }\n#[test]\nfn greets() { assert!(DEP::GREETING.starts_with(\"hello\")) }\n",
		},
		build: "cargo test -q && cargo build -q && target/debug/app", afterwards: "target/debug/app && cargo run -q", locks: []string{"Cargo.lock"},
	},
}
