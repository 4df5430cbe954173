std = 'luajit'
globals = { 'vim' }
self = false
