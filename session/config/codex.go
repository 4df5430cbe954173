package config

import (
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/tomlfile"
)

// ignoreCodexKeys lets a config.toml written for Codex load, with one warning.
func (c *Config) ignoreCodexKeys(file *tomlfile.File) error {
	if key := restriction(file); key != nil {
		return key.Errorf("this Codex setting is not supported, and ignoring it would allow more than you intend; " +
			"remove it, and use approval_policy, sandbox_mode, deny_read, network or rules instead")
	}
	var ignored []string
	for _, key := range file.Unknown {
		if !slices.Contains(strings.Fields(codexKeys(key.Path())), key.Name()) && !harmless(key) {
			return key.UnknownError()
		}
		if misplaced := misplacedRestriction(key); misplaced != nil && key.Name() != "profiles" { // where they do belong
			return misplaced.UnknownError()
		}
		ignored = append(ignored, key.String())
	}
	if len(ignored) > 0 {
		c.Warnings = append(c.Warnings, fmt.Sprint(file.Errorf("ignoring settings that are not supported: %s", strings.Join(ignored, ", "))))
	}
	return nil
}

// restriction returns a key by which Codex would forbid something that we,
// ignoring the key, would allow.
func restriction(file *tomlfile.File) *tomlfile.Key {
	var found []*tomlfile.Key
	ifSet := func(key *tomlfile.Key) {
		if key.Present() {
			found = append(found, key)
		}
	}
	ifIs := func(key *tomlfile.Key, values ...string) {
		if slices.Contains(values, key.Text()) {
			found = append(found, key)
		}
	}

	ifSet(file.At("default_permissions"))
	ifSet(file.At("permissions"))
	ifIs(file.At("allow_login_shell"), "false")
	ifSet(file.At("shell_environment_policy", "filters"))
	ifIs(file.At("sandbox_workspace_write", "exclude_slash_tmp"), "true")
	ifIs(file.At("sandbox_workspace_write", "exclude_tmpdir_env_var"), "true")
	ifIs(file.At("features", "shell_tool"), "false")
	ifIs(file.At("features", "network_proxy"), "true")
	ifIs(file.At("features", "network_proxy", "enabled"), "true")
	if name := file.At("profile"); name.Present() {
		profile := file.At("profiles", name.Text())
		if approval := profile.At("approval_policy"); approval.Text() != "never" {
			ifSet(approval)
		}
		ifIs(profile.At("sandbox_mode"), "read-only", "workspace-write")
	}
	if !file.At("approval_policy").Present() { // which overrides a project's trust
		for _, project := range file.At("projects").Children() {
			ifIs(project.At("trust_level"), "untrusted")
		}
	}
	for _, server := range file.At("mcp_servers").Children() {
		for _, tool := range server.At("tools").Children() {
			ifIs(tool.At("approval_mode"), "prompt", "writes")
		}
	}
	if len(found) == 0 {
		return nil
	}
	return found[0]
}

// codexKeys lists the keys that Codex 0.177.3 has, or once had, in the table that holds the given key.
func codexKeys(path []string) string {
	if len(path) == 1 {
		return `allow_login_shell allow_symlinked_codex_home analytics approvals_reviewer apps
			apps_mcp_product_sku audio auto_review background_terminal_max_timeout browser_use chatgpt_base_url
			check_for_update_on_startup cli_auth_credentials_store cloud code_mode commit_attribution compact_prompt
			computer_use daybreak debug desktop developer_instructions disable_paste_burst disable_response_storage
			experimental_compact_prompt_file experimental_instructions_file experimental_realtime_start_instructions
			experimental_realtime_webrtc_call_base_url experimental_realtime_ws_backend_prompt
			experimental_realtime_ws_base_url experimental_realtime_ws_model
			experimental_realtime_ws_startup_context experimental_thread_store experimental_thread_store_endpoint
			experimental_use_freeform_apply_patch experimental_use_rmcp_client experimental_use_unified_exec_tool
			features feedback file_opener forced_chatgpt_workspace_id forced_login_method ghost_snapshot goals
			hide_agent_reasoning history include_apps_instructions include_collaboration_mode_instructions
			include_environment_context include_environment_context_time include_permissions_instructions
			instructions js_repl_node_module_dirs js_repl_node_path log_dir marketplaces mcp_enterprise_managed_auth
			mcp_oauth_callback_port mcp_oauth_callback_url mcp_oauth_credentials_store mcp_optional_startup_grace_ms
			memories model_auto_compact_token_limit_scope model_catalog_json model_instructions_file
			model_post_turn_compact_threshold_percent model_reasoning_summary model_supports_reasoning_summaries
			model_verbosity notice notify orchestrator oss_provider otel personality plan_mode_reasoning_effort
			plugins preferred_auth_method profile profiles project_doc_fallback_filenames project_root_markers
			projects realtime responses responses_api_metadata review_model rollout_trace sandbox_permissions service_tier
			show_raw_agent_reasoning sqlite_home suppress_unstable_features_warning thread_unload_delay_secs
			tool_output_token_limit tool_suggest tools tui windows windows_wsl_setup_acknowledged
			zsh_path`
	}
	switch path[0] {
	case "agents": // its other keys include the names of roles
		return path[len(path)-1]
	case "model_providers":
		return `auth aws capabilities credential_file gateway_oauth location model_catalog_url project_id
			requires_openai_auth supports_standalone_web_search supports_websockets websocket_connect_timeout_ms`
	case "mcp_servers":
		return `auth http_headers_helper http_headers_helper_env_vars name oauth_resource omit_tools_from required
			startup_readiness startup_timeout_ms supports_parallel_tool_calls tool_input_schema_max_bytes
			tools type`
	case "skills":
		return "bundled include_instructions"
	case "sandbox_workspace_write":
		return "exclude_slash_tmp exclude_tmpdir_env_var"
	case "shell_environment_policy":
		return "experimental_use_profile"
	default:
		return ""
	}
}
