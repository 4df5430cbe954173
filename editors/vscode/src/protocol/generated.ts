// Code generated from internal/wire and internal/thread, which document it. DO NOT EDIT.
// To regenerate: go generate ./editors/vscode/protogen

export const protocolVersion = 1;

export interface Requests {
  "agent/thread/start": { params: ThreadStartParams; result: State };
  "agent/thread/update": { params: ThreadUpdateParams; result: State };
  "agent/thread/resume": { params: ThreadParams; result: Snapshot };
  "agent/thread/fork": { params: TurnParams; result: Snapshot };
  "agent/thread/rewind": { params: ThreadRewindParams; result: Rewound };
  "agent/thread/read": { params: ThreadReadParams; result: Page };
  "agent/thread/list": { params: ThreadListParams; result: Threads };
  "agent/thread/rename": { params: ThreadRenameParams; result: Empty };
  "agent/thread/compact": { params: ThreadParams; result: TurnResult };
  "agent/thread/close": { params: ThreadParams; result: Empty };
  "agent/thread/delete": { params: ThreadParams; result: Empty };
  "agent/turn/start": { params: TurnStartParams; result: TurnResult };
  "agent/turn/steer": { params: TurnSteerParams; result: TurnResult };
  "agent/turn/withdraw": { params: MessageParams; result: Empty };
  "agent/turn/interrupt": { params: ThreadParams; result: Empty };
  "agent/turn/continue": { params: ThreadUpdateParams; result: TurnResult };
  "agent/turn/retry": { params: TurnRetryParams; result: TurnResult };
  "agent/turn/context": { params: TurnParams; result: TurnReport };
  "agent/turn/undo": { params: TurnUndoParams; result: Undo };
  "agent/turn/redo": { params: ThreadParams; result: Undo };
  "agent/plan/execute": { params: ThreadParams; result: TurnResult };
  "agent/codeReview/start": { params: CodeReviewParams; result: TurnResult };
  "agent/worktree/apply": { params: ThreadParams; result: TurnResult };
  "agent/review/read": { params: ReviewReadParams; result: Review };
  "agent/review/resolve": { params: ReviewResolveParams; result: Review };
  "agent/file/read": { params: FileReadParams; result: FileText };
  "agent/file/locate": { params: FileReadParams; result: FileMatches };
  "agent/text/merge": { params: MergeParams; result: Merged };
  "agent/file/search": { params: FileSearchParams; result: FileMatches };
  "agent/file/stat": { params: FileReadParams; result: FileInfo };
  "agent/file/list": { params: FileReadParams; result: Folder };
  "agent/file/load": { params: FileReadParams; result: LoadedFile };
  "agent/file/write": { params: FileWriteParams; result: FileInfo };
  "agent/machine/list": { params: ThreadParams; result: Machines };
  "agent/machine/add": { params: MachineAddParams; result: Report };
  "agent/machine/use": { params: MachineUseParams; result: Report };
  "agent/machine/remove": { params: MachineRemoveParams; result: Report };
  "agent/job/list": { params: JobListParams; result: Jobs };
  "agent/job/stop": { params: JobParams; result: Empty };
  "agent/terminal/list": { params: ThreadParams; result: Terminals };
  "agent/terminal/attach": { params: TerminalParams; result: Empty };
  "agent/terminal/detach": { params: TerminalParams; result: Empty };
  "agent/terminal/write": { params: TerminalWriteParams; result: Empty };
  "agent/terminal/resize": { params: TerminalResizeParams; result: Empty };
  "agent/terminal/kill": { params: TerminalParams; result: Empty };
  "agent/port/list": { params: ThreadParams; result: Forwards };
  "agent/port/forward": { params: PortParams; result: Forward };
  "agent/port/stop": { params: PortParams; result: Empty };
  "agent/environment/list": { params: Empty; result: Environments };
  "agent/environment/configure": { params: EnvironmentConfigureParams; result: State };
  "agent/model/list": { params: Empty; result: Providers };
  "agent/model/check": { params: ModelCheckParams; result: Models };
  "agent/model/default": { params: Empty; result: ModelChoice };
  "agent/model/save": { params: ModelSaveParams; result: Empty };
  "agent/model/forgetKeys": { params: ForgetKeysParams; result: Empty };
  "agent/skill/list": { params: ThreadParams; result: Skills };
  "agent/mcp/list": { params: ThreadParams; result: MCPServers };
  "agent/mcp/login": { params: MCPLoginParams; result: MCPLoginPage };
  "agent/mcp/awaitLogin": { params: MCPLoginParams; result: MCPServer };
  "agent/approval/request": { params: Approval; result: Answer };
  "agent/tool/call": { params: DynamicCall; result: DynamicResult };
  "agent/diagnostics/read": { params: DiagnosticsParams; result: Diagnostics };
}

export interface Notifications {
  "agent/thread/changed": StateChanged;
  "agent/thread/stale": Stale;
  "agent/turn/started": TurnStarted;
  "agent/turn/retrying": Retrying;
  "agent/turn/waiting": Waiting;
  "agent/turn/completed": TurnCompleted;
  "agent/item/started": ItemStarted;
  "agent/item/updated": ItemUpdated;
  "agent/item/delta": ItemDelta;
  "agent/item/completed": ItemCompleted;
  "agent/approval/resolved": ApprovalResolved;
  "agent/environment/changed": EnvironmentChanged;
  "agent/files/changed": FilesChanged;
  "agent/terminal/output": TerminalOutput;
  "agent/terminal/closed": TerminalClosed;
  "agent/port/listening": PortListening;
  "agent/warning": Warning;
}

export interface EditorNotifications {
  "agent/buffer/state": BufferStateParams;
}

export type Activity = "open" | "running" | "waiting";

export interface Answer {
  decision: Decision;
  feedback?: string;
  hunks?: number[];
}

export interface Approval {
  approvalId: string;
  threadId: string;
  turnId: string;
  itemId: string;
  kind: ApprovalKind;
  title: string;
  environmentId: string;
  cwd?: MachinePath;
  command?: string;
  changes?: FileChange[];
  reason?: string;
  choices: Decision[];
  rule?: string;
  options?: string[];
}

export type ApprovalKind = "command" | "patch" | "writeStdin" | "network" | "mcp" | "read" | "search" | "git" | "folder" | "sandbox" | "copy" | "mirror" | "port" | "subagent" | "hook" | "trust" | "question" | "dynamicTool";

export type ApprovalPolicy = "untrusted" | "on-request" | "never";

export interface ApprovalResolved {
  threadId: string;
  approvalId: string;
}

export interface Budget {
  steps?: number;
  tokens?: number;
}

export interface BufferStateParams {
  uri: string;
  modified: boolean;
}

export type Cause = "outputLimit" | "modelRefused" | "budgetSpent" | "stuck";

export type ChangeKind = "add" | "update" | "delete";

export interface Choice {
  value: string;
  label: string;
  description: string;
  dangerous?: boolean;
}

export interface Choices {
  modes: Choice[];
  sandboxModes: Choice[];
  approvalPolicies: Choice[];
  presets: Preset[];
}

export interface ClientOptions {
  connectLate?: boolean;
  diagnostics?: boolean;
  questions?: boolean;
  share?: boolean;
  stayBehind?: boolean;
}

export interface CodeReviewParams extends ReviewTarget {
  threadId: string;
  command?: string;
  budget?: Budget;
}

export interface Command {
  line: string;
  cwd: MachinePath;
  tty: boolean;
  detached?: boolean;
  terminalId?: number;
  sandboxed?: boolean;
  exitCode?: number;
  signal?: string;
  durationMs?: number;
}

export type ConfigState = "fromThread" | "pending" | "ready" | "failed";

export interface Conflict {
  environmentId: string;
  uri: MachinePath;
  reason: string;
}

export type Connection = "idle" | "starting" | "ready" | "reconnecting" | "failed";

export interface Cursor extends FileRef {
  line?: number;
  endLine?: number;
}

export type Decision = "accept" | "acceptForThread" | "acceptAlways" | "decline" | "cancel";

export interface Diagnostic {
  uri: MachinePath;
  line: number;
  severity: string;
  message: string;
  source?: string;
}

export interface Diagnostics {
  diagnostics: Diagnostic[];
}

export interface DiagnosticsParams {
  uris: MachinePath[];
  waitMs: number;
  openMs: number;
}

export interface DynamicCall {
  threadId: string;
  turnId: string;
  itemId: string;
  name: string;
  arguments: string;
}

export interface DynamicResult {
  text: string;
  failed?: boolean;
}

export interface DynamicTool {
  name: string;
  description: string;
  inputSchema: unknown;
  readOnly?: boolean;
}

export interface EditorView {
  active?: Cursor;
  open?: FileRef[];
}

export interface Empty {
}

export interface Environment {
  id: string;
  status: Connection;
  error?: string;
}

export interface EnvironmentChanged extends Environment {
}

export interface EnvironmentConfig {
  state?: ConfigState;
  reason?: string;
  sandboxMode?: SandboxMode;
  sandboxBackend?: string;
  workspaceRoots?: MachinePath[];
  denyRead?: string[];
  allowRead?: string[];
  network?: SandboxNetwork;
  loginShell?: boolean;
  shellEnvironmentPolicy?: MachineEnvPolicy;
  rules?: string;
  mcp?: MCPPolicy;
  capabilityRoots?: MachinePath[];
}

export interface EnvironmentConfigureParams {
  threadId: string;
  environmentId: string;
  config: EnvironmentConfig;
}

export interface Environments {
  environments: Environment[];
}

export type ErrorKind = "badRequest" | "notFound" | "busy" | "locked" | "conflict";

export interface Farewell {
  staysBehind: boolean;
}

export interface FileChange {
  environmentId: string;
  uri: MachinePath;
  path: string;
  movedFrom?: string;
  kind: ChangeKind;
  added: number;
  removed: number;
  hunks: Hunk[];
  binary?: boolean;
  oldMode?: string;
  newMode?: string;
  before?: string;
  after?: string;
}

export interface FileInfo {
  environmentId: string;
  uri: MachinePath;
  path: string;
  kind: string;
  size: number;
  version?: string;
}

export interface FileMatch {
  environmentId: string;
  uri: MachinePath;
  mention: string;
  folder?: boolean;
}

export interface FileMatches {
  files: FileMatch[];
}

export interface FileReadParams {
  threadId: string;
  environmentId?: string;
  path: string;
}

export interface FileRef {
  environmentId: string;
  uri: MachinePath;
}

export interface FileSearchParams {
  threadId: string;
  query: string;
}

export interface FileText {
  environmentId: string;
  uri: MachinePath;
  text: string;
}

export interface FileWriteParams extends FileReadParams {
  data: string;
  version?: string;
}

export interface FilesChanged {
  threadId: string;
  environmentId: string;
  uris: MachinePath[];
}

export interface Finding {
  title: string;
  body: string;
  priority: number;
  environmentId: string;
  uri?: MachinePath;
  path: string;
  startLine: number;
  endLine: number;
}

export interface Folder extends FileInfo {
  entries: FolderEntry[];
  truncated?: boolean;
}

export interface FolderEntry {
  name: string;
  kind: string;
}

export interface ForgetKeysParams {
  provider?: string;
}

export interface Forward extends PortRef {
  url: string;
}

export interface Forwards {
  forwards: Forward[];
}

export interface Frozen {
  turnId: string;
  traceId: string;
  metadata?: Record<string, string>;
  startedAt: string;
  date: string;
  timeZone: string;
  settings: Settings;
  fullAccess: boolean;
  modelInfo: ModelInfo;
  ruleFiles: string[];
  skills: string[];
}

export interface Gap {
  environmentId: string;
  uri: MachinePath;
  path: string;
  reason: string;
}

export interface Hunk {
  id: number;
  oldStart: number;
  oldLines: number;
  newStart: number;
  newLines: number;
  diff: string;
  state?: HunkState;
  edited?: boolean;
  laterLines?: number[];
}

export type HunkState = "kept" | "reverted";

export interface Input {
  type: InputType;
  text?: string;
  environmentId?: string;
  uri?: MachinePath;
  startLine?: number;
  endLine?: number;
  mimeType?: string;
  data?: string;
  diagnostics?: Diagnostic[];
}

export type InputType = "text" | "file" | "selection" | "image" | "diagnostics";

export interface Item {
  id: string;
  type: ItemType;
  status: Status;
  text?: string;
  error?: string;
  environmentId?: string;
  input?: Input[];
  command?: Command;
  changes?: FileChange[];
  tool?: ToolCall;
  steps?: PlanStep[];
  findings?: Finding[];
}

export interface ItemCompleted extends TurnRef {
  item: Item;
}

export interface ItemDelta extends TurnRef {
  itemId: string;
  text: string;
}

export interface ItemStarted extends TurnRef {
  item: Item;
}

export type ItemType = "userMessage" | "agentMessage" | "reasoning" | "command" | "fileChange" | "toolCall" | "plan" | "compaction" | "undo";

export interface ItemUpdated extends TurnRef {
  item: Item;
}

export interface Job {
  jobId: string;
  threadId: string;
  command: string;
  startedAt: string;
}

export interface JobListParams {
  environmentId: string;
}

export interface JobParams {
  environmentId: string;
  jobId: string;
}

export interface Jobs {
  jobs: Job[];
}

export interface LayoutChange {
  environmentId: string;
  uri: MachinePath;
  path: string;
  what: string;
}

export interface LoadedFile extends FileInfo {
  data: string;
}

export interface MCPLoginPage {
  url: string;
}

export interface MCPLoginParams {
  threadId: string;
  name: string;
}

export interface MCPPolicy {
  allow?: string[];
  deny?: string[];
}

export interface MCPServer {
  name: string;
  environmentId?: string;
  status: string;
  error?: string;
  tools: string[];
  needsSignIn?: boolean;
}

export interface MCPServers {
  servers: MCPServer[];
}

export interface Machine extends Environment {
  route: string;
  selected?: boolean;
  primary?: boolean;
  folder?: string;
  mirror?: boolean;
  forwards: Forward[];
  terminals: Terminal[];
}

export interface MachineAddParams extends NewMachine {
  threadId: string;
}

export interface MachineEnvPolicy {
  inherit: string;
  ignoreDefaultExcludes: boolean;
  exclude: string[];
  set: Record<string, string>;
  includeOnly: string[];
}

export type MachinePath = string;

export interface MachineRemoveParams {
  threadId: string;
  environmentId: string;
  onlyProject?: boolean;
}

export interface MachineSize {
  rows: number;
  cols: number;
}

export interface MachineUseParams {
  threadId: string;
  environmentId: string;
  folder?: string;
  mirror?: boolean;
  primary?: boolean;
}

export interface Machines {
  machines: Machine[];
}

export interface MergeParams {
  base: string;
  unsaved: string;
  onDisk: string;
}

export interface Merged {
  text: string;
  clean: boolean;
}

export interface MessageParams {
  threadId: string;
  itemId: string;
}

export type Mode = "default" | "plan";

export interface ModelCheckParams extends ModelSetup {
  key?: string;
}

export interface ModelChoice {
  provider: string;
  model: string;
  reasoningEffort?: string;
}

export interface ModelInfo {
  name: string;
  contextWindow: number;
  maxOutputTokens?: number;
  efforts: string[];
}

export interface ModelSaveParams extends ModelSetup {
  key?: string;
}

export interface ModelSetup {
  provider: string;
  model?: string;
  baseUrl?: string;
  wireApi?: string;
  envKey?: string;
}

export interface Models {
  models: ModelInfo[];
}

export interface NewMachine {
  id: string;
  ssh?: string;
  sshArgs?: string[];
  container?: string;
  engine?: string;
  user?: string;
  pod?: string;
  namespace?: string;
  context?: string;
  program?: string[];
  folder?: string;
  mirror?: boolean;
  everywhere?: boolean;
  sandboxMode?: string;
}

export interface Outcome {
  status: Status;
  error?: string;
  cause?: Cause;
  timing: Timing;
  usage: Usage;
}

export interface Page {
  turns: Turn[];
  more: boolean;
}

export interface PlanStep {
  step: string;
  status: string;
}

export interface PortListening {
  threadId: string;
  environmentId: string;
  port: number;
  itemId: string;
}

export interface PortParams extends PortRef {
  threadId: string;
}

export interface PortRef {
  environmentId: string;
  port: number;
  reverse?: boolean;
}

export interface Presence {
  activity?: Activity;
  clients?: number;
}

export interface Preset {
  label: string;
  sandboxMode: SandboxMode;
  approvalPolicy: ApprovalPolicy;
  confirm?: string;
}

export interface Provider {
  id: string;
  name: string;
  envKey?: string;
  models: ModelInfo[];
  error?: string;
  hasStoredKey?: boolean;
}

export interface Providers {
  providers: Provider[];
}

export interface Refusal {
  kind: ErrorKind;
  turnId?: string;
  noModel?: boolean;
}

export interface Report {
  report: string;
}

export interface Retrying extends TurnRef {
  attempt: number;
  maxAttempts: number;
  waitMs: number;
  cause: string;
}

export interface Review {
  turnId: string;
  changes: FileChange[];
  layout?: LayoutChange[];
  gaps?: Gap[];
  unreached?: string[];
}

export interface ReviewReadParams {
  threadId: string;
  turnId?: string;
  wholeThread?: boolean;
  undecided?: boolean;
}

export interface ReviewResolveParams {
  threadId: string;
  turnId?: string;
  wholeThread?: boolean;
  undecided?: boolean;
  hunks: number[];
  state: HunkState;
}

export interface ReviewTarget {
  base?: string;
  commit?: string;
  environmentId?: string;
  focus?: string;
}

export interface Rewound extends Snapshot {
  input: Input[];
  undo: Undo;
}

export type SandboxMode = "read-only" | "workspace-write" | "danger-full-access";

export interface SandboxNetwork {
  enabled: boolean;
  allow: string[];
}

export interface Selection {
  environmentId: string;
  cwd?: MachinePath;
  belowHome?: string;
  workdir?: MachinePath;
  mirror?: boolean;
  workspaceRoots?: MachinePath[];
  config?: EnvironmentConfig;
}

export interface ServerExtension {
  agentProtocol: number;
  configDir: MachinePath;
  choices: Choices;
}

export interface Settings {
  model: string;
  provider: string;
  reasoningEffort?: string;
  mode: Mode;
  approvalPolicy: ApprovalPolicy;
  sandboxMode: SandboxMode;
  network: SandboxNetwork;
  environments: Selection[];
  removedPrimary?: string;
  extraRoots?: FileRef[];
  dynamicTools: DynamicTool[];
  outputSchema?: unknown;
}

export interface Skill {
  name: string;
  description: string;
  environmentId: string;
  uri: MachinePath;
}

export interface Skills {
  skills: Skill[];
  commands: SlashCommand[];
  warnings?: string[];
}

export interface SlashCommand {
  name: string;
  description: string;
  argumentHint?: string;
}

export interface Snapshot extends State, Page {
}

export interface Stale {
  threadId: string;
}

export interface State {
  threadId: string;
  title: string;
  workspace?: MachinePath;
  settings: Settings;
  fullAccess: boolean;
  activeTurnId?: string;
  pending: string[];
  planReady: boolean;
  contextTokens: number;
  contextWindow: number;
  costUsd?: number;
  forwards?: Forward[];
  inWorktree?: boolean;
  otherClients?: number;
}

export interface StateChanged extends State {
}

export type Status = "running" | "completed" | "failed" | "interrupted" | "declined" | "discarded";

export interface Summary extends Presence {
  threadId: string;
  title: string;
  cwd: MachinePath;
  updatedAt: string;
  status?: Status;
  commands?: number;
}

export interface Terminal {
  terminalId: number;
  itemId: string;
  environmentId: string;
  command: string;
  cwd: MachinePath;
  tty: boolean;
  jobId?: string;
}

export interface TerminalClosed {
  threadId: string;
  terminalId: number;
  exitCode?: number;
}

export interface TerminalOutput {
  threadId: string;
  terminalId: number;
  data: string;
}

export interface TerminalParams {
  threadId: string;
  terminalId: number;
}

export interface TerminalResizeParams extends TerminalParams, MachineSize {
}

export interface TerminalWriteParams extends TerminalParams {
  data: string;
}

export interface Terminals {
  terminals: Terminal[];
}

export interface ThreadListParams {
  workspace?: MachinePath;
  all?: boolean;
  limit?: number;
}

export interface ThreadParams {
  threadId: string;
}

export interface ThreadReadParams {
  threadId: string;
  before?: string;
  limit?: number;
}

export interface ThreadRenameParams {
  threadId: string;
  title: string;
}

export interface ThreadRewindParams {
  threadId: string;
  itemId: string;
}

export interface ThreadStartParams {
  workspace?: MachinePath;
  settings?: Update;
  worktree?: boolean;
}

export interface ThreadUpdateParams {
  threadId: string;
  settings?: Update;
}

export interface Threads {
  threads: Summary[];
}

export interface Timing {
  totalMs: number;
  modelMs: number;
  toolsMs: number;
  waitingMs: number;
  retryMs: number;
  steps: number;
  retries: number;
}

export interface ToolCall {
  name: string;
  title: string;
  server?: string;
  arguments: string;
  threadId?: string;
}

export interface Turn extends Outcome {
  turnId: string;
  items: Item[];
}

export interface TurnCompleted extends TurnRef, Outcome {
}

export interface TurnParams {
  threadId: string;
  turnId?: string;
}

export interface TurnRef {
  threadId: string;
  turnId: string;
}

export interface TurnReport extends Frozen, Outcome {
}

export interface TurnResult {
  turnId: string;
  itemId?: string;
}

export interface TurnRetryParams {
  threadId: string;
  settings?: Update;
  last?: boolean;
  budget?: Budget;
}

export interface TurnStartParams {
  threadId: string;
  input: Input[];
  settings?: Update;
  metadata?: Record<string, string>;
  editor?: EditorView;
  last?: boolean;
  budget?: Budget;
}

export interface TurnStarted extends TurnRef {
}

export interface TurnSteerParams {
  threadId: string;
  input: Input[];
  editor?: EditorView;
}

export interface TurnUndoParams {
  threadId: string;
  turnId?: string;
  overwrite?: FileRef[];
}

export interface Undo {
  turnId: string;
  reverted: FileChange[];
  conflicts: Conflict[];
  commands: string[];
  gaps?: Gap[];
  summary: string;
}

export interface Update {
  model?: string;
  provider?: string;
  reasoningEffort?: string;
  mode?: Mode;
  approvalPolicy?: ApprovalPolicy;
  sandboxMode?: SandboxMode;
  network?: SandboxNetwork;
  environments?: Selection[];
  extraRoots?: FileRef[];
  dynamicTools?: DynamicTool[];
  outputSchema?: unknown;
}

export interface Usage {
  input: number;
  cachedInput: number;
  cacheWrite?: number;
  output: number;
  costUsd?: number;
}

export interface Waiting extends TurnRef {
  waitedMs: number;
}

export interface Warning {
  threadId?: string;
  message: string;
}
