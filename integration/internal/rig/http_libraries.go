//go:build integration

package rig

import (
	"os"
	"os/exec"
	"strings"
)

// Aliyun's HTTP SDKs. Their bodies are text, and their properties have none of : | & < > " '.
// testdata/drivers/OnsHttpDriver.java says what their clients do.
var (
	HTTPJava = &Library{
		Name: "http-java", abilities: httpAbilities | TLS,
		backend: httpJavaBackend("http"), secure: httpJavaBackend("https"),
	}
	HTTPNode = &Library{
		Name: "http-node", abilities: httpAbilities | TLS,
		backend: httpNodeBackend("http"), secure: httpNodeBackend("https"),
	}
	// HTTPPython fails on any https:// endpoint.
	HTTPPython = &Library{
		Name: "http-python", abilities: httpAbilities,
		backend: processBackend{"http-python",
			scriptCommand("python3", "ons_http_driver.py", "PYTHONPATH", "ons-http-python-1.0.3")},
	}
)

const httpAbilities = Transactions | Signing | Namespaces

func httpJavaBackend(scheme string) backend {
	all := []string{jars("ons-http-java-1.0.3.2"), jars("jaxb-api-2.3.1"), jars("jaxb-impl-2.3.9")}
	b := newJavaBackend(scheme+"-java", strings.Join(all, string(os.PathListSeparator)), "OnsHttpDriver",
		func() []string { return []string{"-Dscheme=" + scheme, "-Dauthority=" + Trusted.CA} })
	b.warm.Do(func() {}) // it cannot speak to a broker, and has time enough to load its classes
	return b
}

func httpNodeBackend(scheme string) processBackend {
	command := scriptCommand("node", "ons_http_driver.js", "NODE_PATH", "ons-http-node-1.0.4/node_modules")
	return processBackend{scheme + "-node", func() *exec.Cmd {
		cmd := command()
		cmd.Args = append(cmd.Args, scheme)
		cmd.Env = append(cmd.Env, "NODE_EXTRA_CA_CERTS="+Trusted.CA)
		return cmd
	}}
}
