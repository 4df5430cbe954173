package bootstrap

import "cmp"

func (c *Container) kubectlExec() []string {
	argv := []string{"kubectl", "--context=" + c.Context, "--namespace=" + c.Namespace, "exec", "--stdin", c.Pod}
	return append(withOption(argv, "--container", c.Name), "--", "sh")
}

// pinPod fills in the current context and its namespace. It contacts no cluster.
func (c *Container) pinPod(sh *shell) error {
	var context, namespace string
	for _, setting := range []struct {
		path  string
		value *string
	}{{"{.contexts[0].name}", &context}, {"{.contexts[0].context.namespace}", &namespace}} {
		got, err := sh.ask(withOption([]string{"kubectl", "config", "view", "--minify", "--output=jsonpath=" + setting.path}, "--context", cmp.Or(context, c.Context))...)
		if err != nil {
			return err
		} else if got.status != 0 {
			return refusal("kubectl cannot name the cluster", got, "name one of `kubectl config get-contexts` with --context")
		}
		*setting.value = got.text
	}
	c.Context, c.Namespace = context, cmp.Or(c.Namespace, namespace, "default")
	return nil
}
