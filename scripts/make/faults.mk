$(BUILD)/spec/c/memory_test: private PROGRAM_LIBS += -Wl,--wrap=malloc
