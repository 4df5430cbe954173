" The model's Markdown. Apart from code fences nothing spans lines, so the cost
" of a redraw does not grow with the chat and no message can spill into the next.
if exists('b:current_syntax')
  finish
endif

syntax match agentHeading /^#\{1,6} .*/
syntax match agentQuote /^\s*>.*/
syntax match agentBullet /^\s*\zs\%([-*+]\|\d\+[.)]\)\ze /
syntax region agentItalic matchgroup=agentMarkup start=/\w\@1<!\*\ze[^* ]/ end=/\S\@1<=\*/ oneline concealends
syntax region agentBold matchgroup=agentMarkup start=/\*\*\ze\S/ end=/\*\*/ oneline concealends contains=agentCode
syntax region agentCode matchgroup=agentMarkup start=/`\ze[^`]/ end=/`/ oneline concealends
" A web link keeps its address in sight.
syntax match agentLink /\[[^][]\+\]\ze(https\=:[^)]\+)/
syntax region agentLink matchgroup=agentMarkup start=/\w\@1<!\[\ze[^][]\+\](\%(https\=:\)\@![^)]\+)/ end=/\]([^)]\+)/ oneline concealends contains=agentCode

" The lines that render.lua draws are not Markdown, and they end a fence left open.
let s:drawn = '^\%(  \)\=[▌│●○✓✗■⊘▸▾─┃»]'
execute 'syntax match agentDrawn /' .. s:drawn .. '.*/'
let b:agent_fence_end = 'end=/^\s*\z1`*\s*$/ end=/\ze\n\%(\n[▌●✓✗■⊘▸▾┃»]\|\n── \)/'
execute 'syntax region agentFence matchgroup=agentMarkup start=/^\s*\z(```\+\)[^`]*$/ keepend' b:agent_fence_end

highlight default link agentHeading @markup.heading
highlight default link agentQuote @markup.quote
highlight default link agentBullet @markup.list
highlight default link agentItalic @markup.italic
highlight default link agentBold @markup.strong
highlight default link agentCode String
highlight default link agentLink @markup.link
highlight default link agentMarkup AgentMuted

let b:current_syntax = 'agentchat'
call agent_sidecar#sync_syntax()
