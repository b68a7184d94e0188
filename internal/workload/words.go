package workload

import "strings"

// words are common enough to be one token each in the usual tokenizers.
// Stored baselines depend on the list and its order.
var words = [wordCount]string(strings.Fields(`
able about above action add after again age agree air allow almost along always animal appear apple area arm
around art ask author baby back bag ball bank beach bed before begin behind believe below better big bill bird
blood blue board boat body book box boy bread break bridge bright bring brother brown build buy cake call calm
camp car card care carry case catch cause cell center chair chance change check child choice choose circle
city class clean clear clock close cloud coast coat coffee cold college color come common company control cook
cool corner cost count country couple course court cover create cup cut dark data day decide deep desk doctor
dog door draw drive early easy eat edge effect effort end energy engine enough entire event expect eye face
fact fair fall family farm fast father feel few field figure fill film final find fine fire first fish flat
floor flower follow foot force forest form free fresh friend fruit full future game garden gate girl give
glass goal gold good grass great green ground group grow hair hand happen happy hard hat head health hear
heart heavy help high hill history hit hold home hope horse hot hotel hour house huge idea image iron island
issue job join jump keep key kind kitchen know lake land large last late law lead leader leaf learn leave left
let letter level life light like likely line list listen little live long look lose lot love main major make
man map market matter maybe media meet member metal milk mind minute model moment money month moon morning
mother move movie music name nation need never new news next nice night north note number offer office often
oil old open order other own page paint paper parent park part party pass past path pay pen people period
person phone pick picture piece place plan plant play player point policy poor power price problem product
program project provide public pull quick quiet quite radio rain raise rate rather reach read ready reason
recent record red region remain report rest result return rice rich right ring risk river road rock role roof
room root round rule run safe salt same sand save school science sea season second see seed seem sell send
sense series serve service set share sharp ship short show side sign silver simple sing single sister sit site
size skill sky sleep slow small smooth snow soft son song soon sound source south space speak spend sport
spring square stage stand star start state stay step stone stop store story street strong student study
subject sugar summer sun support sweet system table take talk tax tea teach teacher team tell term test thick
thin thing think time today town trade train travel tree true try turn type under until use valley value very
view village visit voice wait walk wall want war warm wash watch water way wear week well west wheel whole
wide wife win wind window winter woman wood word work worker world write wrong year yellow young
`))
