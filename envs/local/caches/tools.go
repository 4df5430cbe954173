package caches

// A tool is one row of the table below. In its strings, $OURS is the tool's
// folder in the project's cache and $THEIRS is the user's cache. $CACHE, $DATA
// and $CONFIG are this system's folders for such files, $XDG_CACHE and
// $XDG_CONFIG are Linux's on any system, and other names are the command's variables.
type tool struct {
	name string // of its folder
	// A command counts as using the tool if it mentions one of programs, or if it
	// could start any program and the project has a file named in markers.
	programs, markers []string
	// onlyIfUsed keeps the variables from other commands, which they would disturb.
	onlyIfUsed bool
	// unless is a file that marks a project where this row does not apply.
	unless string

	// theirs lists the ways to find the user's cache. The first that gives a path decides.
	theirs    []location
	variables []string
	// quiet are variables that keep the tool from calling a host for anything but dependencies.
	// They apply whichever cache it uses, unless the user has set them.
	quiet []string
	// options are appended to what a variable already holds.
	options []string
	// javaOptions is the variable through which its JVM, which ignores TMPDIR, is told of that folder.
	javaOptions string
	pointers    []pointer
	// cacheProgram is the variable that takes a program for Go's cache protocol.
	cacheProgram string

	// The first rule that matches a path below $THEIRS says how $OURS gets it.
	rules []rule
	// pickPackages is for a store too large to mirror by rules.
	pickPackages func(m *mirror, s *survey, theirs, ours *folder)
	// copyBeside is a file that marks a folder whose contents the tool overwrites in place.
	copyBeside string
	// witness is a path below $THEIRS that changes with every download. It saves a long walk.
	witness string
}

// A pointer sets a variable to a path of the user's, if the variable is unset
// and the path, with needs appended, exists.
type pointer struct{ variable, path, needs string }

var (
	npmSettings  = []string{"$npm_config_userconfig", "$NPM_CONFIG_USERCONFIG", "$HOME/.npmrc"}
	pnpmSettings = append([]string{"$XDG_CONFIG_HOME/pnpm/rc", "$CONFIG/pnpm/rc"}, npmSettings...)
	goSettings   = []string{"$GOENV", "$HOME/Library/Application Support/go/env", "$CONFIG/go/env"}
	pipSettings  = []string{"$PIP_CONFIG_FILE", "$HOME/Library/Application Support/pip/pip.conf", "$XDG_CONFIG/pip/pip.conf", "$HOME/.pip/pip.conf", "/etc/pip.conf"}

	goPrograms, goMarkers       = []string{"go", "gopls", "golangci-lint"}, []string{"go.mod", "go.work"}
	pnpmPrograms, pnpmMarkers   = []string{"pnpm", "pnpx"}, []string{"pnpm-lock.yaml", "pnpm-workspace.yaml"}
	mavenPrograms, mavenMarkers = []string{"mvn", "mvnw"}, []string{"pom.xml"}

	goPath = []location{at("$GOPATH"), setting("GOPATH", goSettings...), at("$HOME/go")}
)

const (
	cargoName     = "cargo"
	mavenName     = "maven"
	pnpmStoreName = "pnpm-store"
)

var tools = []tool{
	{
		name: "go-modules", programs: goPrograms, markers: goMarkers,
		theirs:    []location{at("$GOMODCACHE"), setting("GOMODCACHE", goSettings...), below(goPath, "pkg/mod")},
		variables: []string{"GOMODCACHE=$OURS"},
		// Go unpacks the archives, since `go mod verify` refuses a linked folder.
		rules: []rule{{"cache/download/sumdb/**", linked}, {"cache/download/**/*.{zip,ziphash,mod,info}", linked}},
	},
	{
		// Go keeps the state of the checksum database here, wherever the modules are.
		name: "go-path", programs: goPrograms, markers: goMarkers,
		theirs:    goPath,
		variables: []string{"GOPATH=$OURS"},
		rules:     []rule{{"{bin,src}", linkedWhole}, {"pkg/sumdb/**", copied}},
	},
	{
		name: "go-build", programs: goPrograms, markers: goMarkers,
		theirs:    []location{at("$GOCACHE"), setting("GOCACHE", goSettings...), at("$CACHE/go-build")},
		variables: []string{"GOCACHE=$OURS"}, cacheProgram: "GOCACHEPROG",
	},
	{
		name: "golangci-lint", programs: []string{"golangci-lint"}, markers: goMarkers,
		theirs:    []location{at("$GOLANGCI_LINT_CACHE"), at("$CACHE/golangci-lint")},
		variables: []string{"GOLANGCI_LINT_CACHE=$OURS"}, cacheProgram: "GOLANGCI_LINT_CACHEPROG",
	},
	{
		name: "npm", programs: []string{"npm", "npx"}, markers: []string{"package-lock.json", "npm-shrinkwrap.json"},
		theirs:    []location{at("$npm_config_cache"), at("$NPM_CONFIG_CACHE"), setting("cache", npmSettings...), at("$HOME/.npm")},
		variables: []string{"npm_config_cache=$OURS", "NPM_CONFIG_CACHE=$OURS"},
		quiet:     []string{"npm_config_audit=false", "npm_config_update_notifier=false"}, // pnpm heeds these too
		rules:     []rule{{"_cacache/content-v*/**", linked}, {"_cacache/index-v*/**", copied}},
		witness:   "_cacache/tmp",
	},
	{
		name: pnpmStoreName, programs: pnpmPrograms, markers: pnpmMarkers, onlyIfUsed: true, // npm warns of pnpm's settings
		theirs: []location{
			at("$npm_config_store_dir"), setting("store-dir", pnpmSettings...),
			at("$PNPM_HOME/store"), at("$XDG_DATA_HOME/pnpm/store"), at("$DATA/pnpm/store"),
		},
		// A hard link would put our symbolic links into node_modules.
		variables:    []string{"npm_config_store_dir=$OURS", "npm_config_package_import_method=clone-or-copy"},
		pickPackages: linkPnpmPackages,
	},
	{
		name: "pnpm-metadata", programs: pnpmPrograms, markers: pnpmMarkers, onlyIfUsed: true,
		theirs:    []location{at("$npm_config_cache_dir"), setting("cache-dir", pnpmSettings...), at("$XDG_CACHE_HOME/pnpm"), at("$CACHE/pnpm")},
		variables: []string{"npm_config_cache_dir=$OURS"},
		rules:     []rule{{"metadata*/**", linked}},
	},
	{
		// pnpm downloads here the version of itself that a project asks for.
		name: "pnpm-home", programs: pnpmPrograms, markers: pnpmMarkers, onlyIfUsed: true,
		theirs:    []location{at("$PNPM_HOME"), at("$XDG_DATA_HOME/pnpm"), at("$DATA/pnpm")},
		variables: []string{"PNPM_HOME=$OURS"},
		rules:     []rule{{".tools/*/*", linkedWhole}, {"{global,nodejs}", linkedWhole}},
	},
	{
		name: "yarn-classic", programs: []string{"yarn"}, markers: []string{"yarn.lock"}, unless: ".yarnrc.yml",
		theirs:    []location{at("$YARN_CACHE_FOLDER"), setting("cache-folder", "$HOME/.yarnrc"), existing("$HOME/Library/Caches/Yarn"), at("$XDG_CACHE/yarn")},
		variables: []string{"YARN_CACHE_FOLDER=$OURS"},
		rules:     []rule{{"v*/npm-*", linkedWhole}},
	},
	{
		// Yarn 4 refuses this setting as a YARN_ variable, and npm warns of it.
		name: "yarn-classic-updates", programs: []string{"yarn"}, onlyIfUsed: true, unless: ".yarnrc.yml",
		quiet: []string{"npm_config_disable_self_update_check=true"},
	},
	{
		name: "yarn", programs: []string{"yarn"}, markers: []string{"yarn.lock"},
		theirs: []location{at("$YARN_GLOBAL_FOLDER"), setting("globalFolder", "$HOME/.yarnrc.yml"), at("$XDG_DATA_HOME/yarn/berry"), at("$HOME/.yarn/berry")},
		// .pnp.cjs names the archives, so Yarn must copy them into the project.
		variables: []string{"YARN_GLOBAL_FOLDER=$OURS", "YARN_ENABLE_GLOBAL_CACHE=false"},
		quiet:     []string{"YARN_ENABLE_TELEMETRY=false"},
		rules:     []rule{{"cache/*.zip", linked}, {"metadata/**", linked}},
	},
	{
		name: "corepack", programs: []string{"corepack", "yarn", "pnpm", "pnpx"}, markers: []string{"package.json"},
		theirs:    []location{at("$COREPACK_HOME"), at("$XDG_CACHE/node/corepack")},
		variables: []string{"COREPACK_HOME=$OURS"},
		rules:     []rule{{"v*/*/*", linkedWhole}, {"lastKnownGood.json", copied}},
	},
	{
		name: "pip", programs: []string{"pip", "pip3", "tox", "nox"}, markers: []string{"requirements.txt", "pyproject.toml", "setup.py"},
		theirs:    []location{at("$PIP_CACHE_DIR"), setting("cache[-_]dir", pipSettings...), at("$CACHE/pip")},
		variables: []string{"PIP_CACHE_DIR=$OURS"},
		quiet:     []string{"PIP_DISABLE_PIP_VERSION_CHECK=1"},
		rules:     []rule{{"**/*.lock", omitted}, {"wheels/**/*.json", copied}, {"{http,http-v2,wheels}/**", linked}},
	},
	{
		name: "uv", programs: []string{"uv", "uvx"}, markers: []string{"uv.lock", "pyproject.toml"},
		theirs:    []location{at("$UV_CACHE_DIR"), setting("cache-dir", "$UV_CONFIG_FILE", "$XDG_CONFIG/uv/uv.toml", "/etc/uv/uv.toml"), at("$XDG_CACHE/uv")},
		variables: []string{"UV_CACHE_DIR=$OURS", "UV_LINK_MODE=copy"},
		rules: []rule{
			{"**/*.lock", omitted}, {"sdists-v*/**/src", omitted}, {"sdists-v*/**/*.whl", linked},
			{"git-v*/db/**", copied}, // git refuses to clone from links
			{"{simple,flat-index}-v*/**", linked}, {"{wheels,sdists}-v*/**", copied},
		},
		pickPackages: linkUvArchives,
	},
	{
		// uvx writes here even for a tool that it does not install.
		name: "uv-tools", programs: []string{"uv", "uvx"}, markers: []string{"uv.lock", "pyproject.toml"},
		theirs:    []location{at("$UV_TOOL_DIR"), at("$XDG_DATA_HOME/uv/tools"), at("$HOME/.local/share/uv/tools")},
		variables: []string{"UV_TOOL_DIR=$OURS"},
		rules:     []rule{{".*", omitted}, {"*", linkedWhole}},
	},
	{
		name: cargoName, programs: []string{"cargo"}, markers: []string{"Cargo.toml"},
		theirs:    []location{at("$CARGO_HOME"), at("$HOME/.cargo")},
		variables: []string{"CARGO_HOME=$OURS"},
		rules: []rule{
			{"{bin,env,config,config.toml,credentials,credentials.toml}", linkedWhole},
			{"registry/cache/*/*.crate", linked}, {"registry/index/*/.git/objects/**", linked}, {"registry/index/**", copied},
			{"git/checkouts/*/*", linkedWhole},
		},
		pickPackages: copyCargoRepositories,
	},
	{
		// Cargo rebuilds a dependency whose source has moved. In one folder, the user's
		// builds and the sandbox's would keep undoing each other's work.
		name: "cargo-build", programs: []string{"cargo"}, markers: []string{"Cargo.toml"},
		theirs:    []location{at("$CARGO_BUILD_BUILD_DIR"), at("$CARGO_HOME"), at("$HOME/.cargo")},
		variables: []string{"CARGO_BUILD_BUILD_DIR=$OURS/{workspace-path-hash}"},
	},
	{
		name: mavenName, programs: mavenPrograms, markers: mavenMarkers,
		theirs: []location{
			property("MAVEN_OPTS", "maven.repo.local"), element("localRepository", "$HOME/.m2/settings.xml"), at("$HOME/.m2/repository"),
		},
		options: []string{"MAVEN_OPTS=-Dmaven.repo.local=$OURS"}, javaOptions: "MAVEN_OPTS",
		rules:      []rule{{"**/*.{lastUpdated,lock,part}", omitted}, {"**/{_remote.repositories,*.xml,*.xml.*,*.properties}", copied}, {"**/*-SNAPSHOT/*", copied}, {"**", linked}},
		copyBeside: "maven-metadata-local.xml",
	},
	{
		name: "maven-wrapper", programs: mavenPrograms, markers: mavenMarkers,
		theirs:    []location{at("$MAVEN_USER_HOME"), at("$HOME/.m2")},
		variables: []string{"MAVEN_USER_HOME=$OURS"},
		rules:     []rule{{"wrapper/dists/*/*", linkedWhole}},
	},
	{
		name: "gradle", programs: []string{"gradle", "gradlew"}, markers: []string{"build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"},
		theirs:    []location{at("$GRADLE_USER_HOME"), at("$HOME/.gradle")},
		variables: []string{"GRADLE_USER_HOME=$OURS"},
		pointers:  []pointer{{"GRADLE_RO_DEP_CACHE", "$THEIRS/caches", "modules-2"}},
		// A daemon would serve later commands from this command's sandbox.
		options: []string{"GRADLE_OPTS=-Dorg.gradle.daemon=false"}, javaOptions: "GRADLE_OPTS",
		rules: []rule{
			{"**/*.{lck,lock,part}", omitted}, {"{gradle.properties,init.gradle,init.gradle.kts,init.d}", linkedWhole},
			{"jdks/*", linkedWhole}, {"wrapper/dists/*/*/*", linkedWhole},
		},
	},
	{
		name: "ccache", programs: []string{"ccache"}, markers: []string{"CMakeLists.txt", "meson.build", "configure", "Makefile"},
		theirs: []location{
			at("$CCACHE_DIR"), setting("cache_dir", "$CCACHE_CONFIGPATH", "$HOME/.ccache/ccache.conf", "$CONFIG/ccache/ccache.conf"),
			existing("$HOME/.ccache"), at("$CACHE/ccache"),
		},
		variables: []string{"CCACHE_DIR=$OURS", "CCACHE_TEMPDIR=$OURS/tmp"},
		pointers:  []pointer{{"CCACHE_CONFIGPATH", "$CONFIG/ccache/ccache.conf", ""}},
		rules:     []rule{{"ccache.conf", linkedWhole}, {"**/{stats,CACHEDIR.TAG,*.lock,*.alive}", omitted}, {"?/**", linked}},
	},
	{
		name: "zig", programs: []string{"zig"}, markers: []string{"build.zig"},
		theirs:    []location{at("$ZIG_GLOBAL_CACHE_DIR"), at("$XDG_CACHE/zig")},
		variables: []string{"ZIG_GLOBAL_CACHE_DIR=$OURS"},
		rules:     []rule{{"p/*/*", linkedWhole}, {"p/*", linked}},
	},
}
