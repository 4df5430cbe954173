" Highlights the code fences that name {language} with the syntax of {filetype}.
function! agent_sidecar#highlight_fence(language, filetype) abort
  unlet b:current_syntax
  execute 'silent! syntax include @agentFenced_' .. a:language 'syntax/' .. a:filetype .. '.vim'
  execute 'syntax region agentFence matchgroup=agentMarkup keepend'
        \ 'start=/^\s*\z(```\+\)' .. a:language .. '\s*$/' b:agent_fence_end
        \ 'contains=@agentFenced_' .. a:language
  let b:current_syntax = 'agentchat'
  call agent_sidecar#sync_syntax()
endfunction

" Bounds how far back a redraw looks, whatever an included syntax asked for.
function! agent_sidecar#sync_syntax() abort
  syntax case match
  syntax sync clear
  syntax sync match agentSync grouphere NONE /^\%(▌ \|── \|✓ \)/
  syntax sync maxlines=300
endfunction
