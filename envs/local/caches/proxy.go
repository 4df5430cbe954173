package caches

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// ProxyVariables takes the usual variables for the command's proxy, and returns
// those for the build tools that ignore them. JAVA_TOOL_OPTIONS is not among
// them, since every JVM would print it, password and all.
func (l *Lease) ProxyVariables(usual []string) []string {
	if l == nil || l.granted == "" {
		return nil
	}
	given := newVariables(usual)
	proxy, err := url.Parse(given["HTTPS_PROXY"])
	if err != nil {
		return nil
	}
	password, _ := proxy.User.Password()
	direct := strings.ReplaceAll(given["NO_PROXY"], ",", "|")

	// Without the first option, Gradle's wrapper sends no password for https.
	options := []string{"-Djdk.http.auth.tunneling.disabledSchemes="}
	for _, scheme := range []string{"http", "https"} {
		options = append(options, fmt.Sprintf("-D%[1]s.proxyHost=%[2]s -D%[1]s.proxyPort=%[3]s -D%[1]s.proxyUser=%[4]s -D%[1]s.proxyPassword=%[5]s",
			scheme, proxy.Hostname(), proxy.Port(), proxy.User.Username(), password))
	}
	env := []string{l.addOptions("GRADLE_OPTS", options...), "YARN_HTTP_PROXY=" + proxy.String(), "YARN_HTTPS_PROXY=" + proxy.String()}

	if l.survey.uses(&tool{programs: mavenPrograms, markers: mavenMarkers}) && !strings.Contains(string(l.granted), " ") {
		// The password stays out of the file, which other commands can read.
		entry := fmt.Sprintf("<proxies><proxy><id>agent-sidecar</id><host>%s</host><port>%s</port><username>%s</username>"+
			"<password>${env.%s}</password><nonProxyHosts>%s</nonProxyHosts></proxy></proxies>",
			proxy.Hostname(), proxy.Port(), proxy.User.Username(), mavenPassword, direct)
		if conf, err := l.mavenConf(entry); err == nil {
			env = append(env, l.addOptions("MAVEN_OPTS", "-Dmaven.conf="+string(conf)), mavenPassword+"="+password)
		}
	}
	return env
}

const (
	mavenPassword = "AGENT_SIDECAR_PROXY_PASSWORD"

	// These stand in for the files of a Maven that cannot be found, as behind a version manager.
	stockMavenSettings = `<settings><mirrors><mirror><id>maven-default-http-blocker</id><mirrorOf>external:http:*</mirrorOf>
<url>http://0.0.0.0/</url><blocked>true</blocked></mirror></mirrors></settings>`
	stockMavenLogging = `org.slf4j.simpleLogger.logFile=System.out
org.slf4j.simpleLogger.levelInBrackets=true
org.slf4j.simpleLogger.showLogName=false
org.slf4j.simpleLogger.showThreadName=false
org.slf4j.simpleLogger.warnLevelString=WARNING
`
)

// mavenConf makes, for this command, a copy of Maven's conf folder whose
// settings name the proxy. Maven takes a proxy's password from nowhere else,
// and these settings count even under `mvn -s`.
func (l *Lease) mavenConf(proxies string) (machine.Path, error) {
	name := "maven-" + rand.Text()
	conf, err := l.project.make(name)
	if err != nil {
		return "", err
	}
	defer conf.Close()
	l.cleanups = append(l.cleanups, func() { l.project.removeAll(name) })

	settings := ""
	if installed := l.installedMavenConf(); installed != "" {
		entries, _ := os.ReadDir(string(installed))
		for _, entry := range entries {
			_ = conf.link(entry.Name(), string(installed.Resolve(entry.Name())))
		}
		if file := sandbox.FollowLinks(installed.Resolve("settings.xml")); l.profile.CheckRead(file) == nil && l.profile.CheckWrite(file) != nil {
			settings = readText(file)
		}
	} else if logging, err := conf.make("logging"); err == nil {
		_, _ = logging.write("simplelogger.properties", stockMavenLogging), logging.Close()
	}
	settings = regexp.MustCompile(`(?s)<!--.*?-->`).ReplaceAllString(settings, "")
	settings = regexp.MustCompile(`(?s)<proxies\s*/>|<proxies>.*</proxies>`).ReplaceAllString(settings, "")
	if !strings.Contains(settings, "</settings>") {
		settings = stockMavenSettings
	}
	return conf.path, conf.write("settings.xml", strings.Replace(settings, "</settings>", proxies+"</settings>", 1))
}

func (l *Lease) installedMavenConf() machine.Path {
	var candidates []machine.Path
	for _, dir := range filepath.SplitList(l.variables["PATH"]) {
		if program, err := machine.ParsePath(dir + "/mvn"); err == nil && exists(program) {
			// Homebrew's mvn is a script beside the installation.
			home := sandbox.FollowLinks(program).Dir().Dir()
			candidates = append(candidates, home.Resolve("conf"), home.Resolve("libexec/conf"))
			break
		}
	}
	candidates = append(candidates, l.variables.path("$MAVEN_HOME/conf"))
	return cmp.Or(slices.DeleteFunc(candidates, func(dir machine.Path) bool { return dir == "" || !exists(dir.Resolve("logging")) })...)
}
