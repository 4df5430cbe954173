--- @meta
-- The parts of the editor protocol that the plugin reads. docs/protocol.md defines them.

--- @class agent.Error
--- @field message string
--- @field data? { kind: string, noModel?: boolean }

--- @class agent.Selection
--- @field environmentId string
--- @field cwd? string
--- @field belowHome? string
--- @field mirror? boolean
--- @field config? { state?: string, sandboxMode?: string }

--- @class agent.Settings
--- @field extraRoots? { environmentId: string, uri: string }[]
--- @field model string
--- @field provider string
--- @field reasoningEffort? string
--- @field mode 'default'|'plan'
--- @field outputSchema? table
--- @field approvalPolicy string
--- @field sandboxMode string
--- @field network { enabled: boolean, allow: string[] }
--- @field environments agent.Selection[]
--- @field dynamicTools { name: string }[]

--- @class agent.SettingChoice
--- @field value string
--- @field label string
--- @field description string

--- @class agent.Preset
--- @field label string
--- @field sandboxMode string
--- @field approvalPolicy string
--- @field confirm? string

--- @class agent.Choices
--- @field modes agent.SettingChoice[]
--- @field sandboxModes agent.SettingChoice[]
--- @field approvalPolicies agent.SettingChoice[]
--- @field presets agent.Preset[]

--- @class agent.State
--- @field threadId string
--- @field title string
--- @field workspace string
--- @field settings agent.Settings
--- @field fullAccess boolean
--- @field activeTurnId? string
--- @field pending string[]
--- @field planReady boolean
--- @field contextTokens integer
--- @field contextWindow integer
--- @field costUsd? number
--- @field forwards? agent.Forward[]
--- @field inWorktree? boolean
--- @field otherClients? integer

--- @class agent.Summary
--- @field threadId string
--- @field title string
--- @field cwd string
--- @field updatedAt string
--- @field activity? 'open'|'running'|'waiting'
--- @field clients? integer

--- @class agent.Timing
--- @field totalMs integer
--- @field modelMs integer
--- @field toolsMs integer
--- @field waitingMs integer
--- @field retryMs integer
--- @field steps integer
--- @field retries integer

--- @class agent.Outcome
--- @field turnId string
--- @field status string
--- @field error? string
--- @field timing agent.Timing
--- @field usage { input: integer, cachedInput: integer, output: integer, costUsd?: number }

--- @class agent.Turn: agent.Outcome
--- @field items agent.Item[]

--- @class agent.Page
--- @field turns agent.Turn[]
--- @field more boolean

--- @class agent.Snapshot: agent.State, agent.Page

--- @class agent.Retry
--- @field attempt integer
--- @field maxAttempts integer
--- @field waitMs integer
--- @field cause string

--- @class agent.Input
--- @field type 'text'|'file'|'selection'|'image'|'diagnostics'
--- @field text? string
--- @field environmentId? string
--- @field uri? string
--- @field startLine? integer
--- @field endLine? integer
--- @field mimeType? string
--- @field data? string
--- @field diagnostics? agent.Diagnostic[]

--- @class agent.Diagnostic
--- @field uri string
--- @field line integer
--- @field severity string
--- @field message string
--- @field source? string

--- @class agent.Command
--- @field line string
--- @field cwd string
--- @field tty boolean
--- @field detached? boolean
--- @field terminalId? integer
--- @field exitCode? integer
--- @field signal? string
--- @field durationMs? integer

--- @class agent.Item
--- @field id string
--- @field type string
--- @field status string
--- @field text? string
--- @field error? string
--- @field environmentId? string
--- @field input? agent.Input[]
--- @field command? agent.Command
--- @field changes? agent.FileChange[]
--- @field tool? { name: string, title: string, arguments: string, threadId?: string }
--- @field steps? { step: string, status: string }[]
--- @field findings? agent.Finding[]

--- @class agent.Finding: agent.FileRef
--- @field title string
--- @field body string
--- @field priority integer
--- @field path string
--- @field startLine integer
--- @field endLine integer

--- @class agent.Hunk
--- @field id integer
--- @field oldStart integer
--- @field oldLines integer
--- @field newStart integer
--- @field newLines integer
--- @field diff string
--- @field state? 'kept'|'reverted'
--- @field edited? boolean
--- @field laterLines? integer[]

--- @class agent.FileChange: agent.FileRef
--- @field path string
--- @field movedFrom? string
--- @field kind 'add'|'update'|'delete'
--- @field added integer
--- @field removed integer
--- @field hunks agent.Hunk[]
--- @field binary? boolean
--- @field oldMode? string
--- @field newMode? string
--- @field before? string
--- @field after? string

--- @class agent.Gap
--- @field environmentId string
--- @field path string
--- @field reason string

--- @class agent.ReviewParams
--- @field turnId? string
--- @field wholeThread? boolean

--- @class agent.Review
--- @field turnId string empty for a whole thread
--- @field changes agent.FileChange[]
--- @field layout? { environmentId: string, path: string, what: string }[]
--- @field gaps? agent.Gap[]
--- @field unreached? string[]

--- @class agent.Undo
--- @field turnId string
--- @field conflicts { environmentId: string, uri: string, reason: string }[]
--- @field summary string

--- @class agent.Approval
--- @field approvalId string
--- @field threadId string
--- @field itemId string
--- @field kind string
--- @field title string
--- @field environmentId string
--- @field cwd? string
--- @field command? string
--- @field changes? agent.FileChange[]
--- @field reason? string
--- @field choices string[]
--- @field rule? string
--- @field options? string[] of a question

--- @class agent.Answer
--- @field decision string
--- @field feedback? string
--- @field hunks? integer[]

--- @class agent.Terminal
--- @field terminalId integer
--- @field itemId string
--- @field environmentId string
--- @field command string
--- @field tty boolean
--- @field jobId? string set if it is detached

--- @class agent.Environment
--- @field id string
--- @field status string
--- @field error? string

--- @class agent.FileRef
--- @field environmentId string
--- @field uri string

--- @class agent.EditorView
--- @field active? { environmentId: string, uri: string, line: integer }
--- @field open agent.FileRef[]

--- @class agent.FileInfo: agent.FileRef
--- @field path string
--- @field kind 'file'|'directory'|'special'|'missing'
--- @field version? string
--- @field data? string
--- @field entries? { name: string, kind: string }[]
--- @field truncated? boolean

--- @class agent.Machine: agent.Environment
--- @field route string
--- @field selected? boolean
--- @field primary? boolean
--- @field folder? string
--- @field mirror? boolean
--- @field forwards agent.Forward[]
--- @field terminals agent.Terminal[]

--- @class agent.Job
--- @field jobId string
--- @field threadId string
--- @field command string
